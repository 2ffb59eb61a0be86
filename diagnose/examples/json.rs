//! Reads a log on standard input, as `buildwright diagnose --json -` does, without building the whole program.

use std::io;

use buildwright_diagnose::{Diagnoser, Exit, Setting};

fn main() -> io::Result<()> {
    let mut diagnoser = Diagnoser::new(Setting::default());
    io::copy(&mut io::BufReader::with_capacity(64 * 1024, io::stdin().lock()), &mut diagnoser)?;
    println!("{}", serde_json::to_string(&diagnoser.finish(Exit::Unknown))?);
    Ok(())
}
