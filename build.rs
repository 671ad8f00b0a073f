#[allow(clippy::print_stdout)]
fn main() {
    // The program carries this folder, and Cargo cannot see that by itself.
    println!("cargo::rerun-if-changed=worker-image");
}
