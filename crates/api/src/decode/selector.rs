use tenon_model::{LabelSelector, Labels, NodeSelectorTerm, Operator, Requirement};

use super::Decoder;
use crate::document::Value;
use crate::error::Result;

/// Label selectors take the first four, node selectors the first six, and Karpenter's requirements all.
const OPERATORS: [(&str, Operator); 8] = [
    ("In", Operator::In),
    ("NotIn", Operator::NotIn),
    ("Exists", Operator::Exists),
    ("DoesNotExist", Operator::DoesNotExist),
    ("Gt", Operator::Gt),
    ("Lt", Operator::Lt),
    ("Gte", Operator::Gte),
    ("Lte", Operator::Lte),
];

impl Decoder {
    /// The `requirements` of a NodePool, a NodeClaim or a NodeOverlay.
    pub(super) fn requirements(&mut self, list: Value<'_>) -> Result<Vec<Requirement>> {
        list.list(|value| {
            self.known(value, &["key", "operator", "values", "minValues"])?;
            let min_values = value.get("minValues").int_within(1, 50)?;
            let requirement = Requirement { min_values, ..self.expression(value, &OPERATORS)? };
            self.validated(requirement, value)
        })
    }

    /// `None` where none is written, which is not the same as an empty one.
    pub fn label_selector(&mut self, selector: Value<'_>) -> Result<Option<LabelSelector>> {
        selector.optional(|selector| {
            // Labels written straight under the selector would otherwise select every pod.
            self.known(selector, &["matchLabels", "matchExpressions"])?;
            let mut all = LabelSelector::of(&self.labels(selector.get("matchLabels"))?);
            all.0.extend(self.expressions(selector.get("matchExpressions"), &OPERATORS[..4])?);
            Ok(all)
        })
    }

    /// The `labelSelector` of a spread constraint or affinity term, with the pod's own values for its label keys.
    pub(super) fn peer_selector(&mut self, term: Value<'_>, own: &Labels) -> Result<Option<LabelSelector>> {
        let Some(mut selector) = self.label_selector(term.get("labelSelector"))? else { return Ok(None) };
        for (field, operator) in [("matchLabelKeys", Operator::In), ("mismatchLabelKeys", Operator::NotIn)] {
            for key in self.names(term.get(field))? {
                let requirement = own.get_name(&key).map(|value| Requirement::new(key, operator, [value.clone()]));
                // The API server may have added it already.
                selector.0.extend(requirement.filter(|requirement| !selector.0.contains(requirement)));
            }
        }
        Ok(Some(selector))
    }

    /// The alternatives of a `NodeSelector`, of which there are none if it is absent.
    pub(super) fn node_selector(&mut self, selector: Value<'_>) -> Result<Vec<NodeSelectorTerm>> {
        let list = selector.get("nodeSelectorTerms");
        let terms = list.list(|term| self.node_selector_term(term))?;
        if selector.exists() && terms.is_empty() { Err(list.missing()) } else { Ok(terms) }
    }

    pub(super) fn node_selector_term(&mut self, term: Value<'_>) -> Result<NodeSelectorTerm> {
        self.known(term, &["matchExpressions", "matchFields"])?;
        Ok(NodeSelectorTerm {
            expressions: self.expressions(term.get("matchExpressions"), &OPERATORS[..6])?,
            fields: self.expressions(term.get("matchFields"), &OPERATORS[..2])?,
        })
    }

    fn expressions(&mut self, list: Value<'_>, operators: &[(&str, Operator)]) -> Result<Vec<Requirement>> {
        list.list(|value| {
            self.known(value, &["key", "operator", "values"])?;
            let requirement = self.expression(value, operators)?;
            // Unlike Karpenter, Kubernetes allows negative bounds.
            if requirement.bound().is_some() { Ok(requirement) } else { self.validated(requirement, value) }
        })
    }

    fn expression(&mut self, value: Value<'_>, operators: &[(&str, Operator)]) -> Result<Requirement> {
        let key = self.required_name(value.get("key"))?;
        let operator = value.get("operator").required(|operator| operator.choice(operators))?;
        let values = self.names(value.get("values"))?;
        Ok(Requirement { key, operator, values: self.interner.list(values), min_values: None })
    }

    fn validated(&self, requirement: Requirement, value: Value<'_>) -> Result<Requirement> {
        match requirement.validate() {
            Err(error) if self.validates => Err(value.invalid(&error, error.remedy())),
            _ => Ok(requirement),
        }
    }
}
