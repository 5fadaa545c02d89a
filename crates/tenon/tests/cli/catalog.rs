use crate::{items, tenon};

fn names(filters: &str) -> Vec<String> {
    let catalog = tenon(&format!("catalog -o json {filters}"), "").json();
    items(&catalog).iter().map(|entry| entry["name"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn filters_narrow_the_list_together() {
    assert_eq!(names("m6g.* m6i.* --arch arm64 --min-memory 16Gi --max-cpu 8"), ["m6g.2xlarge", "m6g.xlarge"]);
    assert_eq!(names("g5.* --min-gpus 8"), ["g5.48xlarge"]);
    assert_eq!(names("m5.* --capacity-type on-demand --max-price 0.1"), ["m5.large"]);
    assert_eq!(names("c6a.* -l karpenter.k8s.aws/instance-cpu=2"), ["c6a.large"]);
}

#[test]
fn the_table_says_that_prices_are_estimates() {
    let table = tenon("catalog m5.large", "").stdout;
    assert!(table.contains("0.0960") && table.contains("estimates"), "{table}");
}

#[test]
fn an_export_offers_only_what_passed_the_filters() {
    for format in ["json", "yaml"] {
        let export = tenon(&format!("catalog c6a.* --zone us-east-1b -o {format}"), "").stdout;
        let plan = tenon("plan --catalog - -f cases/two-nodes-cheaper-than-one.yaml --strict -o json", &export).json();
        let zones: Vec<_> = items(&plan["nodes"]).iter().map(|node| &node["zone"]).collect();
        assert!(!zones.is_empty() && zones.iter().all(|zone| *zone == "us-east-1b"), "{plan:#}");
    }
}
