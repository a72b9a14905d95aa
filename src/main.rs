/// With glibc's own, a busy gateway sends about a fifth fewer.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// How long freed memory is held for reuse. The default of a second adds a tenth to a drain's peak.
const PURGE_DELAY_MILLIS: std::ffi::c_long = 100;

fn main() -> std::process::ExitCode {
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, PURGE_DELAY_MILLIS);
    didsend::main()
}
