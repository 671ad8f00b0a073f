#[cfg(feature = "host")]
fn main() -> std::process::ExitCode {
    harness::cli::main()
}

#[cfg(not(feature = "host"))]
fn main() -> anyhow::Result<()> {
    harness::worker::main(std::env::args().skip(2).collect())
}
