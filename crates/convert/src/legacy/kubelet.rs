//! Moves kubelet settings from pools to classes. Pools that share a class but not the settings get a class each.

use serde_json::{Value as Json, json};
use tenon_api::InputError;

use super::edit::{layered, text};
use super::metadata::AWS_CLASS;
use super::{Draft, Drafts, Generation, class, free_name};
use crate::Result;
use crate::notes::Notes;

pub fn move_to_classes(pools: &mut Drafts, classes: &mut Drafts, notes: &mut Notes) -> Result<()> {
    // For each class as it was named: the settings asked of it so far, and the class that has them.
    let mut variants: Vec<(String, Json, String)> = Vec::new();
    // A pool that asks for nothing keeps the class as it is, so those go first.
    let mut pools: Vec<_> = pools.iter_mut().collect();
    pools.sort_by_key(|(_, pool)| !pool.kubelet.is_null());
    let originals = classes.clone();
    for (pool_name, pool) in pools {
        let reference = &pool.object["spec"]["template"]["spec"]["nodeClassRef"];
        let named = text(&reference["name"]).to_owned();
        let is_on_aws = reference["kind"] == AWS_CLASS;
        pool.named_class.clone_from(&named);
        if !is_on_aws {
            note_unmoved(pool, notes);
            continue;
        }
        let Some(mut class) =
            originals.get(&named).cloned().map_or_else(|| stand_in(pool, notes), |own| Ok(Some(own)))?
        else {
            continue;
        };
        let own = &class.object["spec"]["kubelet"];
        let wanted = match (&pool.kubelet, class.generation) {
            (Json::Null, _) => own.clone(),
            (asked, Generation::V1) => asked.clone(),
            // From an InstanceGroup, which says more than its Provisioner did.
            (asked, _) => layered(own, asked),
        };
        let mut earlier = variants.iter().filter(|(of, ..)| *of == named);
        let is_first = earlier.clone().next().is_none();
        let name = match earlier.find(|(_, settings, _)| *settings == wanted) {
            Some((.., name)) => name.clone(),
            None => {
                let name = if is_first { named.clone() } else { free_name(classes, &format!("{named}-{pool_name}")) };
                if !is_first {
                    class.object["metadata"] = copied_metadata(&class.object["metadata"], &name);
                }
                if *own_kubelet(&class) != wanted {
                    class.object["spec"]["kubelet"] = wanted.clone();
                    class.is_changed = true;
                }
                class.is_changed |= !is_first;
                classes.insert(name.clone(), class);
                variants.push((named.clone(), wanted, name.clone()));
                name
            }
        };
        if name != named {
            let note = format!("gets the class {name:?}, as others use {named:?} with different kubelet settings");
            notes.add(&pool.subject, note);
            pool.object["spec"]["template"]["spec"]["nodeClassRef"]["name"] = name.into();
        }
    }
    Ok(())
}

fn own_kubelet(class: &Draft) -> &Json {
    &class.object["spec"]["kubelet"]
}

/// A copy must not have the identity of an object that a server has stored.
fn copied_metadata(original: &Json, name: &str) -> Json {
    let mut metadata = json!({"name": name});
    for field in ["labels", "annotations"] {
        super::edit::put(&mut metadata, field, original[field].clone());
    }
    metadata
}

/// What to do for a pool whose class is not in the input.
fn stand_in(pool: &Draft, notes: &mut Notes) -> Result<Option<Draft>> {
    let name = &pool.named_class;
    if pool.kubelet.is_null() {
        if pool.is_changed {
            notes.add_for_cluster(&pool.subject, format!("the class {name:?} is not in the input; convert it too"));
        }
        return Ok(None);
    }
    if notes.for_planning {
        let mut class = class::draft(json!({"name": name}), format!("{AWS_CLASS} {name}"), Generation::V1);
        class.object["spec"] = json!({"amiFamily": "AL2023"});
        return Ok(Some(class));
    }
    let problem = format!("its kubelet settings now belong in the class {name:?}, which is not in the input");
    Err(InputError::new(problem, "add that AWSNodeTemplate or EC2NodeClass with another -f").about(&pool.subject))
}

pub fn note_unmoved(draft: &Draft, notes: &mut Notes) {
    if !draft.kubelet.is_null() {
        let note = format!("left out the kubelet settings {}; put them in the node class", draft.kubelet);
        notes.add(&draft.subject, note);
    }
}
