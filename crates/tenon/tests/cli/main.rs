//! Tests that run the binary.

mod azure;
mod capacity;
mod cases;
mod catalog;
mod compare;
mod consolidate;
mod convert;
mod ec2;
mod explain;
mod plan;
mod scenarios;
mod simulate;
mod top;
mod traces;
mod workspaces;

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::Value;

/// Paths are relative to the `tests` folder.
fn command(args: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tenon"));
    command.args(args.split(' ')).current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests")).env_clear();
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

#[derive(Debug)]
struct Outcome {
    status: Option<i32>,
    stdout: String,
    stderr: String,
}

impl Outcome {
    #[track_caller]
    fn json(&self) -> Value {
        assert_eq!(self.status, Some(0), "{}", self.stderr);
        serde_json::from_str(&self.stdout).unwrap()
    }
}

fn tenon(args: &str, stdin: &str) -> Outcome {
    let mut child = command(args).spawn().unwrap();
    // A command that fails early closes its input.
    let _ = child.stdin.take().unwrap().write_all(stdin.as_bytes());
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Outcome { status: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}
