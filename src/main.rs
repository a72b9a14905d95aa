//! The `didsend` executable. It sets up the allocator, and the library does everything else.

/// With glibc's allocator, a busy gateway sends about 20% fewer notifications per second.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// How long mimalloc keeps freed memory for reuse. Its default of one second adds about 10% to the
/// peak memory of a gateway that is sending a backlog.
const PURGE_DELAY_MILLIS: std::ffi::c_long = 100;

/// A freed block of this size goes back to the system at once. Otherwise mimalloc's pages for
/// medium-sized objects stay wholly resident, which adds about 5 MiB to that peak.
const PURGE_AT_ONCE_KIB: std::ffi::c_long = 512;

fn main() -> std::process::ExitCode {
    mimalloc::option_set(mimalloc::sys::mi_option_arena_purge_immediate_size, PURGE_AT_ONCE_KIB);
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, PURGE_DELAY_MILLIS);
    didsend::main()
}
