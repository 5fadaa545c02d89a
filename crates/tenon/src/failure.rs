use std::io::{self, Write};
use std::process::ExitCode;

use tenon_api::InputError;

/// Why a command did not finish.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// Bad usage or input: exit status 2.
    #[error(transparent)]
    Input(#[from] InputError),
    /// Anything else: exit status 1.
    #[error("{0}")]
    Failed(String),
}

impl Failure {
    pub fn report(self) -> ExitCode {
        // With standard error closed, the exit status is all that is left to tell.
        let _ = writeln!(io::stderr(), "error: {self}");
        ExitCode::from(match self {
            Self::Input(_) => 2,
            Self::Failed(_) => 1,
        })
    }
}
