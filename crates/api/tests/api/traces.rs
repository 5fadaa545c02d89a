use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use proptest::prelude::*;
use serde::Serialize;
use serde_json::{Value, json};
use tenon_api::Manifests;
use tenon_model::{Action, Manifest, SignedDuration, Trace, Workload, WorkloadKind, keys};

const TASKS: &str = "name,cpu_milli,memory_mib,num_gpu,creation_time,deletion_time
train,12000,16384,1,0,12500000
serve,500,1024.5,0,90,
";

#[derive(Serialize)]
enum Lifecycle {
    Empty,
    Running(i64),
    Finished(i64, i64),
}

type Lifecycles = BTreeMap<(&'static str, &'static str), BTreeMap<u64, Vec<Lifecycle>>>;

#[derive(Serialize)]
struct File {
    version: u32,
    config: Value,
    events: Value,
    index: BTreeMap<&'static str, BTreeMap<&'static str, u64>>,
    pod_lifecycles: Lifecycles,
}

fn read(bytes: impl AsRef<[u8]>) -> Result<Trace, String> {
    static FILES: AtomicUsize = AtomicUsize::new(0);
    let name = format!("trace-{}-{}", std::process::id(), FILES.fetch_add(1, Ordering::Relaxed));
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    fs::write(&path, bytes).unwrap();
    let manifests = Manifests::read_timed(None, &[], Some(&path), |_| Ok(false));
    fs::remove_file(path).unwrap();
    manifests.map(|own| own.scenario.trace.unwrap()).map_err(|error| error.to_string())
}

fn workloads(trace: &Trace) -> Vec<&Workload> {
    let applied = trace.events.iter().filter_map(|event| match &event.action {
        Action::Apply(Manifest::Workload(workload)) => Some(&**workload),
        _ => None,
    });
    applied.collect()
}

fn seconds(count: i64) -> SignedDuration {
    SignedDuration::from_secs(count)
}

fn sktrace(version: u32) -> Vec<u8> {
    let template = json!({"metadata": {"creationTimestamp": null}, "spec": {"containers": [{"name": "app"}]}});
    let meta = |name| json!({"namespace": "ml", "name": name});
    let job = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": meta("etl"), "spec": {"template": template}});
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": meta("lone"), "spec": {"nodeName": "old", "containers": [{"name": "app"}]}});
    let tasks = json!([{"replicas": 4, "template": template}, {"template": template}]);
    let gang =
        json!({"apiVersion": "batch.example/v1", "kind": "Gang", "metadata": meta("fit"), "spec": {"tasks": tasks}});
    let mut owned = pod.clone();
    owned["metadata"] = json!({"name": "etl-x", "ownerReferences": [{"apiVersion": "batch/v1", "kind": "Job"}]});
    let of_job = [(u64::MAX, vec![Lifecycle::Finished(5, 35), Lifecycle::Empty]), (7, vec![Lifecycle::Running(9)])];
    let file = File {
        version,
        config: json!({"trackedObjects": {
            "batch/v1.Job": {"podSpecTemplatePaths": null},
            "batch.example/v1.Gang": {"podSpecTemplatePath": "/spec/tasks/*/template"},
        }}),
        events: json!([
            {"ts": 1_700_000_000, "applied_objs": [], "deleted_objs": []},
            {"ts": 1_700_000_010, "applied_objs": [job, pod, owned, gang], "deleted_objs": []},
            {"ts": 1_700_000_100, "applied_objs": [], "deleted_objs": [job]},
        ]),
        index: [("batch/v1.Job", [("ml/etl", u64::MAX)].into())].into(),
        pod_lifecycles: [
            (("batch/v1.Job", "ml/etl"), of_job.into()),
            (("v1.Pod", "ml/lone"), [(1, vec![Lifecycle::Finished(0, 90)])].into()),
        ]
        .into(),
    };
    rmp_serde::to_vec_named(&file).unwrap()
}

#[test]
fn a_simkube_trace_gives_its_objects_their_recorded_run_times() {
    let trace = read(sktrace(2)).unwrap();
    let events: Vec<_> = trace.events.iter().map(|event| format!("{} {}", event.at.as_secs(), event.action)).collect();
    assert_eq!(
        events,
        ["10 apply etl", "10 apply lone", "10 apply fit-gang-0", "10 apply fit-gang-1", "100 delete etl"]
    );
    assert_eq!((trace.start.unwrap().as_second(), trace.length), (1_700_000_000, seconds(100)));

    let workloads = workloads(&trace);
    assert_eq!(*workloads[0].pacing.run_times, [Some(seconds(30)), None, None]);
    let stand_ins: Vec<_> = workloads[1..].iter().map(|own| (own.kind, own.replicas)).collect();
    assert_eq!(stand_ins, [(WorkloadKind::ReplicaSet, 4), (WorkloadKind::ReplicaSet, 1)]);
    let Action::Apply(Manifest::Object(tenon_model::Object::Pod(pod))) = &trace.events[1].action else { panic!() };
    assert_eq!((pod.meta.annotations.get(keys::RUN_TIME), &pod.node), (Some("1m30s"), &None));
}

#[test]
fn a_simkube_trace_that_is_cut_anywhere_is_called_truncated() {
    let whole = sktrace(2);
    for length in (1..whole.len()).step_by(7) {
        let error = read(&whole[..length]).unwrap_err();
        assert!(error.contains("truncated"), "{length}: {error}");
    }
}

#[test]
fn a_file_that_is_not_a_trace_is_named_for_what_it_is() {
    let old = rmp_serde::to_vec(&json!([{"trackedObjects": {}}, [], {}, {}])).unwrap();
    for (bytes, expected) in [
        (old, "old format"),
        (sktrace(3), "has version 3"),
        (rmp_serde::to_vec(&json!({"colour": "red"})).unwrap(), "not a SimKube trace"),
        (Vec::new(), "empty"),
        (vec![0x1f, 0x8b, 8, 0], "gzip"),
        (b"PK\x03\x04".to_vec(), "save the sheet as CSV"),
        (b"\x7fELF\x02\x01\x01\0\0".to_vec(), "binary"),
        (b"apiVersion: v1\nkind: Pod\n".to_vec(), "give manifests with -f"),
        (b"city,population\nOslo,700000\n".to_vec(), "no column cpu_milli"),
    ] {
        let error = read(bytes).unwrap_err();
        assert!(error.contains(expected), "{expected}: {error}");
    }
}

#[test]
fn a_row_is_a_task_with_its_size_and_run_time() {
    let trace = read(TASKS).unwrap();
    let tasks = workloads(&trace);
    let sizes = |task: &Workload| {
        let requests = &task.template.shape.requests;
        (requests.cpu(), requests.memory() >> 10, requests.gpus(), task.pacing.run_times[0])
    };
    assert_eq!(sizes(tasks[0]), (12_000, 16 << 20, 1, Some(seconds(12_500_000))));
    assert_eq!(sizes(tasks[1]), (500, 1024 * 1024 + 512, 0, None));
    assert_eq!((trace.events[1].at, trace.length), (seconds(90), seconds(12_500_000)));
}

#[test]
fn tasks_read_the_same_however_a_spreadsheet_saves_them() {
    let european = TASKS.replace(',', ";").replace('.', ",").replace("12500000", "12.500.000");
    let utf16 = format!("\u{feff}{}", TASKS.replace(',', "\t")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [
        format!("\u{feff}{}", TASKS.replace('\n', "\r\n")),
        TASKS.replace('\n', "\r"),
        format!("sep=;\n{european}"),
        european,
        TASKS.replace("12000", "\"12,000\"").replace("12500000", "1.25E+07"),
        TASKS.replace("cpu_milli", " CPU Milli ").replace("90,\n", "90\n,,,,,\n\n"),
        format!("Tasks, week 3,,,,\n,,,,,\n{TASKS}"),
        TASKS
            .replace("cpu_milli,memory_mib", "cpu,memory")
            .replace("12000,16384", "12,16Gi")
            .replace("500,1024.5", "500m,1024.5Mi"),
    ];
    for bytes in texts.map(String::into_bytes).into_iter().chain([utf16]) {
        assert_eq!(read(&bytes), read(TASKS), "{}", String::from_utf8_lossy(&bytes));
    }
}

#[test]
fn dates_and_unix_times_count_from_the_first_task() {
    let trace = read("cpu,memory,start,end\n1,1Gi,2026-03-01 10:00:00,2026-03-01T12:00:00+01:00\n1,1Gi,1772359260,\n");
    let Trace { start, length, events } = trace.unwrap();
    assert_eq!((start.unwrap().as_second(), length, events[1].at), (1_772_359_200, seconds(3600), seconds(60)));
}

#[test]
fn a_bad_row_is_refused_with_its_line() {
    for (row, expected) in [
        ("x,lots,1,0,0,5\n", "cpu_milli is \"lots\""),
        ("x,-1,1,0,0,5\n", "negative"),
        ("x,1,1,0,9,5\n", "before the task starts"),
        ("x,1,1,0,01/02/2026,\n", "not a time"),
        ("x,1,1,0,0,1e300\n", "not a time"),
        ("x,1,1,0,0,5,6\n", "7 fields"),
        ("x,1,1,0,12", "truncated"),
    ] {
        let error = read(format!("{}\r\n{row}", TASKS.replace('\n', "\r\n"))).unwrap_err();
        assert!(error.contains(expected) && error.contains(":5:1"), "{row}: {error}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_damaged_trace_is_read_or_refused_by_name(is_csv: bool, edits in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..4)) {
        let mut bytes = if is_csv { TASKS.into() } else { sktrace(2) };
        for (place, byte) in edits {
            *place.get_mut(&mut bytes) = byte;
        }
        if let Err(error) = read(bytes) {
            prop_assert!(error.contains("trace-") && error.contains("help: "), "{error}");
        }
    }
}
