//! The conditions of a node class.

use serde_json::{Value as Json, json};
use tenon_api::ec2::KubeletError;
use tenon_control::cloud::CloudError;
use tenon_model::{ConditionStatus, NodeClass, Timestamp};

use crate::failure;

/// Why a condition is not True.
#[derive(Clone, Debug)]
pub struct Problem {
    /// `Unknown` if the cloud or the API server could not be asked.
    pub status: ConditionStatus,
    pub reason: String,
    pub message: String,
}

impl Problem {
    pub fn new(reason: impl Into<String>, message: impl ToString) -> Self {
        Self { status: ConditionStatus::False, reason: reason.into(), message: message.to_string() }
    }

    pub fn unknown(message: impl ToString) -> Self {
        Self { status: ConditionStatus::Unknown, ..Self::new("RequestFailed", message) }
    }

    pub fn unless_any<T>(found: Vec<T>, reason: &str, message: &str) -> Result<Vec<T>, Self> {
        if found.is_empty() { Err(Self::new(reason, message)) } else { Ok(found) }
    }
}

impl From<KubeletError> for Problem {
    fn from(error: KubeletError) -> Self {
        Self::new(error.reason, &error)
    }
}

impl From<Problem> for CloudError {
    fn from(problem: Problem) -> Self {
        failure(&problem.reason, problem.message)
    }
}

/// A condition's type, and its problem unless it is True.
pub type Verdict = (&'static str, Option<Problem>);

/// The verdicts, and `Ready` to sum them up.
pub fn conditions(class: &NodeClass, verdicts: &[Verdict]) -> Json {
    let first = verdicts.iter().find_map(|(kind, problem)| Some((kind, problem.as_ref()?)));
    let ready = first.map(|(kind, problem)| Problem {
        status: problem.status,
        reason: if problem.status == ConditionStatus::False { "UnhealthyDependents" } else { "ReconcilingDependents" }
            .into(),
        message: format!("{kind}={}: {}", problem.status.as_str(), problem.message),
    });
    let condition = |(kind, problem): &Verdict| {
        let (status, reason, message) = problem
            .as_ref()
            .map_or((ConditionStatus::True, *kind, ""), |own| (own.status, &*own.reason, &*own.message));
        let since = class.conditions.get(kind).filter(|held| held.status == status).and_then(|held| held.since);
        json!({
            "type": kind,
            "status": status.as_str(),
            "reason": reason,
            "message": message,
            "lastTransitionTime": format!("{:.0}", since.unwrap_or_else(Timestamp::now)),
            "observedGeneration": class.meta.generation,
        })
    };
    verdicts.iter().chain([&("Ready", ready)]).map(condition).collect()
}
