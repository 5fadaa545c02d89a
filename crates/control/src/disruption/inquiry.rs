//! The planner's part in disruption, packed up so that a driver can run it off the controllers' task.

use tenon_model::{Name, Timestamp};
use tenon_planner::{Effort, Kept, Move, Problem, Review};

use super::Reason;
use super::projection::{Projection, project};
use crate::Settings;

#[derive(Debug)]
pub(super) enum Question {
    Replace,
    Consolidate,
    Confirm(Vec<Move>),
    Project(Box<Settings>, Timestamp),
}

/// A question about removing nodes. Answering it reads nothing else, and may take a while.
#[derive(Debug)]
pub struct Inquiry {
    pub(super) review: Review,
    pub(super) question: Question,
}

/// The answer to an [`Inquiry`].
#[derive(Debug)]
pub struct Findings(pub(super) Answer);

#[derive(Debug)]
pub(super) enum Answer {
    /// By node.
    Replacements(Vec<(Name, Result<Move, Kept>)>),
    Moves {
        moves: Vec<Move>,
        /// Each node, and whether it had a surcharge.
        considered: Vec<(Name, bool)>,
    },
    /// Each move as it was proposed, and as it is now if it still holds.
    Confirmations(Vec<(Move, Option<Move>)>),
    Projected(Box<Projection>),
}

impl Inquiry {
    pub(crate) fn projection(problem: Problem, settings: Settings, now: Timestamp) -> Self {
        Self { review: Review { problem, ..Review::default() }, question: Question::Project(Box::new(settings), now) }
    }

    pub fn reason(&self) -> Reason {
        if matches!(self.question, Question::Replace) { Reason::Drifted } else { Reason::Underutilized }
    }

    /// How many pods may need a new place.
    pub fn pods(&self) -> usize {
        self.review.candidates.iter().map(|candidate| candidate.pods.len()).sum()
    }

    pub fn answer(self) -> Findings {
        let Self { review, question } = self;
        Findings(match question {
            Question::Replace => Answer::Replacements(tenon_planner::replace(&review, Effort::Normal)),
            Question::Consolidate => Answer::Moves {
                moves: tenon_planner::consolidate(&review, Effort::Normal),
                considered: review.candidates.into_iter().map(|own| (own.node, own.surcharge > 0.0)).collect(),
            },
            Question::Project(settings, now) => Answer::Projected(Box::new(project(review.problem, &settings, now))),
            Question::Confirm(moves) => {
                let confirm = |proposed| {
                    let confirmed = tenon_planner::confirm(&review, &proposed);
                    (proposed, confirmed)
                };
                Answer::Confirmations(moves.into_iter().map(confirm).collect())
            }
        })
    }
}
