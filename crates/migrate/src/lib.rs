//! Moves a live cluster from Provisioners and Machines to NodePools and NodeClaims that own the same instances.
//!
//! A [`Survey`] reads the cluster and EC2, and [`plan`] lists the steps that are still to do. Nothing else records
//! progress, so a run that was cut short is finished by the next. A [`Runner`] rehearses the steps and takes them,
//! after [`save`] has kept the old objects and while a [`Lock`] keeps the controllers out.

mod archive;
mod claim;
mod lock;
mod members;
mod object;
mod plan;
mod reach;
mod step;
mod survey;
mod targets;

pub use archive::save;
pub use lock::Lock;
pub use plan::{Plan, Settings, plan};
pub use step::{Runner, Step};
pub use survey::Survey;

/// Why a migration cannot go on.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{problem}\nhelp: {remedy}")]
pub struct Error {
    problem: String,
    remedy: String,
}

impl Error {
    fn new(problem: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { problem: problem.into(), remedy: remedy.into() }
    }
}

impl From<tenon_kube::Error> for Error {
    fn from(error: tenon_kube::Error) -> Self {
        Self::new(error.to_string(), error.remedy())
    }
}

impl From<tenon_aws::Error> for Error {
    fn from(error: tenon_aws::Error) -> Self {
        let remedy = match error.is_denied() {
            true => {
                "use credentials that allow ec2:DescribeInstances, ec2:DescribeSubnets, ec2:DescribeImages, \
                 ssm:GetParameter, ec2:CreateTags and ec2:DeleteTags"
            }
            false => "check that `aws ec2 describe-instances` works in the same environment, and run this again",
        };
        Self::new(error.to_string(), remedy)
    }
}
