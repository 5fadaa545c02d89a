use crate::{CONTAINERS, assert_mentions, object, pending, read, workload};

fn owned(name: &str, kind: &str, owner: &str) -> String {
    format!("name: {name}, ownerReferences: [{{kind: {kind}, name: {owner}, controller: true}}]")
}

fn pod(metadata: &str, node: &str, phase: &str) -> String {
    object("v1", "Pod", metadata, &format!("spec: {{{CONTAINERS}, nodeName: '{node}'}}, status: {{phase: {phase}}}"))
}

#[test]
fn a_dump_counts_each_pod_once() {
    let deployment = workload("Deployment", "replicas: 3,", CONTAINERS);
    let set = workload("ReplicaSet", "replicas: 3,", CONTAINERS)
        .replace("name: web", &owned("web-5d9c", "Deployment", "web"));
    let pods = [("a", "node", "Running"), ("b", "", "Pending"), ("c", "node", "Failed")]
        .map(|(name, node, phase)| pod(&owned(name, "ReplicaSet", "web-5d9c"), node, phase))
        .concat();
    let node = object("v1", "Node", "name: node", "");
    assert_eq!(pending(format!("{node}{pods}{set}{deployment}")), ["b", "web-0"]);
    assert_eq!(pending(format!("{node}{pods}{deployment}")), ["b", "web-0"]);
    assert_eq!(pending(format!("{node}{pods}{set}")), ["b", "web-5d9c-0"]);

    let without_nodes = format!("{pods}{set}{deployment}");
    assert_eq!(pending(&without_nodes), ["a", "b", "web-0"]);
    assert_mentions(&read(without_nodes).warnings.concat(), &["Nodes that are not in the input"]);
}

#[test]
fn pods_stripped_of_their_owners_are_still_recognised() {
    let stripped = pod("name: web-5d9c-x, labels: {pod-template-hash: 5d9c}", "", "Pending");
    assert_eq!(pending(workload("Deployment", "", CONTAINERS) + &stripped), ["web-5d9c-x"]);
    let set = workload("StatefulSet", "replicas: 3,", CONTAINERS);
    assert_eq!(pending(set + &pod("name: web-1", "", "Pending")), ["web-1", "web-0", "web-2"]);
}

#[test]
fn jobs_count_the_pods_that_run_at_once() {
    let job = |spec| workload("Job", spec, CONTAINERS);
    let with_status = |spec, status| job(spec).replace("kind: Job", &format!("kind: Job, status: {{{status}}}"));
    for (text, count) in [
        (job(""), 1),
        (job("parallelism: 5,"), 5),
        (job("parallelism: 5, completions: 2,"), 2),
        (job("suspend: true,"), 0),
        (with_status("parallelism: 5, completions: 9,", "succeeded: 6"), 3),
        (with_status("", "conditions: [{type: Failed, status: 'True'}]"), 0),
    ] {
        assert_eq!(pending(&text).len(), count, "{text}");
    }
}

#[test]
fn a_cron_job_counts_one_run() {
    let spec = format!(
        "spec: {{schedule: '@daily', jobTemplate: {{spec: {{parallelism: 2, template: {{spec: {{{CONTAINERS}}}}}}}}}}}"
    );
    let cron_job = object("batch/v1", "CronJob", "name: web", &spec);
    let run = workload("Job", "parallelism: 2,", CONTAINERS).replace("name: web", &owned("web-29", "CronJob", "web"));
    assert_eq!(pending(cron_job + &run + &pod(&owned("a", "Job", "web-29"), "", "Pending")), ["a", "web-0"]);
}

#[test]
fn an_autoscalers_minimum_stands_in_only_for_absent_replicas() {
    let spec = "spec: {minReplicas: 4, scaleTargetRef: {kind: Deployment, name: web}}";
    let autoscaler = object("autoscaling/v2", "HorizontalPodAutoscaler", "name: any", spec);
    assert_eq!(pending(autoscaler.clone() + &workload("Deployment", "", CONTAINERS)).len(), 4);
    assert_eq!(pending(autoscaler + &workload("Deployment", "replicas: 2,", CONTAINERS)).len(), 2);
}

#[test]
fn the_last_definition_wins_and_names_never_collide() {
    let text = workload("Deployment", "replicas: 9,", CONTAINERS) + &workload("Deployment", "", CONTAINERS);
    assert_mentions(&read(&text).warnings.concat(), &["last of several", "Deployment web"]);
    assert_eq!(pending(text + &workload("StatefulSet", "", CONTAINERS)), ["web-0", "web-1"]);
    assert_eq!(pending(pod("generateName: run-", "", "Pending").repeat(2)), ["run-0", "run-1"]);
}

#[test]
fn helm_tests_are_left_out() {
    assert!(pending(pod("name: a, annotations: {helm.sh/hook: test}", "", "Pending")).is_empty());
}
