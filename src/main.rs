/// With glibc's own, a busy gateway sends about a fifth fewer.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    didsend::main()
}
