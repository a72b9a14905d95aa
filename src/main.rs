fn main() -> std::process::ExitCode {
    didsend::main()
}
