//! `tenon top` against a stand-in that answers once. `tests/test_live_page.py` runs it against a real Tenon.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::thread;

use serde_json::json;

use super::*;

const CONTROLS: &str = "a\u{1b}[2J\u{7}\u{7f}\u{9b}1m\r\nb";

/// Also the request's first line.
fn top(args: &str, status: &str, body: &str) -> (Outcome, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let reply = format!("HTTP/1.1 {status}\r\nContent-Length: {}\r\n\r\n{body}", body.len());
    let server = thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        let head: Vec<_> =
            BufReader::new(&stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
        stream.write_all(reply.as_bytes()).unwrap();
        head[0].clone()
    });
    let outcome = tenon(format!("top --url http://{address} {args}").trim_end(), "");
    (outcome, server.join().unwrap())
}

/// With `text` wherever a user has a say.
fn status(text: &str) -> Value {
    let usage = |requested, allocatable: i64| json!({"requested": requested, "allocatable": allocatable});
    let with_fullness = |mut object: Value| {
        let fullness = json!({"cpu": usage(1500, 2000), "memory": usage(1 << 30, 8 << 30), "gpus": usage(0, 0), "pods": usage(3, 30)});
        object.as_object_mut().unwrap().extend(fullness.as_object().unwrap().clone());
        object
    };
    let node = with_fullness(json!({
        "name": text, "nodeClaim": text, "nodePool": text, "instanceType": text, "zone": text, "capacityType": "spot",
        "pricePerHour": 0.0425, "state": "ready", "created": "2026-01-01T09:00:00Z", "note": text,
    }));
    let group = json!({
        "namespace": text, "owner": text, "pod": text, "pods": 1200, "cpu": 250, "memory": 1 << 29, "gpus": 1,
        "since": "2026-01-01T11:58:30Z", "reason": "too_large", "message": text,
    });
    let machines = |count| json!({"count": count, "names": [text], "instanceTypes": {text: count}});
    let decision = json!({
        "id": 1, "at": "2026-01-01T11:55:00Z", "action": "replace", "added": machines(1), "removed": machines(2),
        "pods": 7, "reason": text, "costChangePerHour": -0.25,
    });
    let bills = |mut object: Value| {
        object["actual"] = json!({"nodes": 5000, "costPerHour": 1000.0});
        object["tenon"] = json!({"nodes": 4000, "costPerHour": 750.0});
        object["savingPerHour"] = json!(250.0);
        object
    };
    let forecast = json!({"asOf": "2026-01-01T11:59:00Z", "removedNodes": 1500, "movedPods": 9000, "unpricedNodes": 0, "atRest": false});
    json!({
        "version": "1.0.0", "cluster": text, "at": "2026-01-01T12:00:00Z", "role": "shadow", "lease": null,
        "savings": {"forecast": bills(forecast), "purchases": bills(json!({"pods": 40}))},
        "overview": {
            "totals": with_fullness(json!({"nodes": 5002, "unpricedNodes": 2, "costPerHour": 1000.0, "pendingPods": 1200})),
            "waiting": [{"reason": "too_large", "pods": 1200}],
            "pools": {"items": [], "leftOut": 0},
            "nodes": {"items": [node], "leftOut": 5001},
            "pending": {"items": [group], "leftOut": 0},
            "decisions": {"items": [decision], "leftOut": 0},
            "estimateNote": text,
        },
    })
}

#[test]
fn piped_output_is_printed_once_and_leads_with_the_savings() {
    let (outcome, request) = top("--sort emptiest --filter a&b", "200 OK", &status("text").to_string());
    assert_eq!(request, "GET /api/v1/status?sort=emptiest&filter=a%26b HTTP/1.1");
    assert_eq!((outcome.status, &*outcome.stderr), (Some(0), ""));
    let lines: Vec<String> =
        outcome.stdout.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    assert_eq!(lines[1], "Tenon would save about $182,500 a month, 25% of the bill");
    for expected in [
        "Today: 5,000 nodes at $1,000.00/h; with Tenon, 4,000 nodes at $750.00/h",
        "Costs leave out 2 nodes that the catalog has no price for.",
        "text text 1,200 0.25 CPU, 512 MiB, 1 GPU 1m 30s too large text",
        "1 of 5,002 nodes",
        "text text text text spot $0.0425 75% 12% 3 3h ready text",
        "5m would replace 2 × text → 1 × text -$0.2500 text (7 pods to move)",
    ] {
        assert!(lines.iter().any(|line| line == expected), "no {expected:?} in:\n{}", outcome.stdout);
    }
}

#[test]
fn control_characters_reach_the_terminal_in_no_format_and_no_error() {
    let body = status(CONTROLS).to_string();
    let outcomes = [
        top("--once", "200 OK", &body),
        top("-o json", "200 OK", &body),
        top("-o yaml", "200 OK", &body),
        top("", "500 Oops", CONTROLS),
        top("", "200 OK", &json!({"role": CONTROLS}).to_string()),
    ];
    for ((outcome, _), expected) in outcomes.iter().zip([0, 0, 0, 1, 1]) {
        let printed = format!("{}{}", outcome.stdout, outcome.stderr);
        assert_eq!(outcome.status, Some(expected), "{printed:?}");
        assert!(printed.contains("[2J") && !printed.contains(|c: char| c.is_control() && c != '\n'), "{printed:?}");
    }
    assert_eq!(outcomes[1].0.json(), status(CONTROLS));
}

#[test]
fn another_port_of_tenons_is_told_from_the_pages() {
    for (status, body) in [("404 Not Found", "not found"), ("200 OK", "<html>")] {
        let (outcome, _) = top("", status, body);
        assert!(outcome.status == Some(1) && outcome.stderr.contains("--page-port"), "{outcome:?}");
    }
}

#[test]
fn bad_options_are_refused_with_the_remedy() {
    // Nothing is asked of it, as the options are refused first.
    let own = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = own.local_addr().unwrap();
    for (args, remedy) in [
        (format!("https://{address}"), "http://HOST:PORT"),
        (format!("{address}"), "http://HOST:PORT"),
        (format!("http://user@{address}"), "http://HOST:PORT"),
        (format!("http://{address} --interval 1ms"), "100ms or more"),
        (format!("http://{address} --sort size"), "emptiest"),
    ] {
        let outcome = tenon(&format!("top --url {args}"), "");
        assert!(outcome.status == Some(2) && outcome.stderr.contains(remedy), "{args}: {outcome:?}");
    }
}
