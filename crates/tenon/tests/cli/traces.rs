use std::path::Path;

use serde_json::{Value, json};

use crate::simulate::number;
use crate::{items, tenon};

const HEADER: &str = "name,cpu_milli,memory_mib,creation_time,deletion_time\n";

#[test]
fn a_task_that_waits_for_a_node_finishes_that_much_later() {
    // The second task needs the first one's room, which is free at 647 s rather than at 600 s.
    let nodes_bought = |second_start: u32| {
        let tasks = format!("{HEADER}a,1500,1024,0,600\nb,1500,1024,{second_start},2000\nkeeper,100,10,0,2000\n");
        let result = tenon("simulate --trace - --catalog catalog.yaml -o json", &tasks).json();
        assert_eq!(result["durationSeconds"], 2000.0);
        items(&result["runs"][0]["nodes"]).iter().filter(|node| number(&node["launchedAt"]) < 660.0).count()
    };
    assert_eq!((nodes_bought(640), nodes_bought(650)), (2, 1));
}

#[test]
fn tasks_without_requests_still_count_against_the_pod_limit() {
    let tasks = HEADER.to_owned() + &"idle,0,0,0,600\n".repeat(60);
    let run = tenon("simulate --trace - --catalog catalog.yaml -o json", &tasks).json()["runs"][0].take();
    assert!(number(&run["finalCostPerHour"]) > 0.153 && run["pendingAtEnd"] == 0, "{run}");
}

#[test]
fn simkubes_own_traces_replay() {
    let samples = "../../../../shared/samples/simkube";
    if !Path::new(env!("CARGO_MANIFEST_DIR")).join("tests").join(samples).is_dir() {
        return eprintln!("skipped: there is no shared folder beside the checkout");
    }
    for (name, seconds, pods) in [("bare-pods", 162.0, 3), ("cronjob", 205.0, 3), ("dsb-scaling", 1134.0, 54)] {
        let command = format!("simulate --trace {samples}/{name}.sktrace");
        let result: Value = tenon(&format!("{command} -o json"), "").json();
        assert_eq!((number(&result["durationSeconds"]), &result["runs"][0]["pendingPods"]), (seconds, &json!([])));
        let text = tenon(&command, "").stdout;
        let started = text.split(" pods started").next().and_then(|before| before.rsplit(' ').next());
        assert!(started.and_then(|count| count.parse::<u32>().ok()) >= Some(pods), "{name}: {text}");
    }
}
