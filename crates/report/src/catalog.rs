use std::collections::BTreeSet;

use tenon_model::{CapacityType, Catalog, InstanceType, keys};

use crate::text::{counted, gibibytes, printable, table};

/// A row for each instance type, with its lowest available price of each capacity type.
pub fn catalog_text(catalog: &Catalog) -> String {
    let offerings = || catalog.types().iter().flat_map(|instance_type| &instance_type.offerings);
    let sold: BTreeSet<_> = offerings().map(|offering| offering.capacity_type).collect();
    let prices: Vec<_> = sold.iter().rev().map(|sold| format!("{} $/H", sold.as_str().to_uppercase())).collect();
    let sizes = ["CPU", "GIB", "GIB FOR PODS", "PODS", "GPUS", "ZONES"];
    let numeric: Vec<_> = sizes.into_iter().chain(prices.iter().map(String::as_str)).collect();
    let rows = catalog.types().iter().map(|instance_type| row(instance_type, &sold));
    let mut text = table(&[&["TYPE", "ARCH"], &numeric[..]].concat(), &numeric, rows);
    text += &format!("\n{}.\n", counted(catalog.types().len(), "instance type"));
    text.extend(catalog.estimate_note.as_ref().map(|note| format!("Note: {}.\n", printable(note.clone()))));
    text
}

fn row(instance_type: &InstanceType, sold: &BTreeSet<CapacityType>) -> Vec<String> {
    let available = || instance_type.offerings.iter().filter(|offering| offering.available);
    let capacity = &instance_type.capacity;
    let mut cells = vec![
        instance_type.name.to_string(),
        instance_type.labels.get(keys::ARCH).unwrap_or("-").to_owned(),
        (capacity.cpu() as f64 / 1000.0).to_string(),
        gibibytes(instance_type.nominal_memory()),
        gibibytes(instance_type.allocatable.memory()),
        capacity.get(keys::PODS).to_string(),
        capacity.gpus().to_string(),
        available().map(|offering| offering.zone()).collect::<BTreeSet<_>>().len().to_string(),
    ];
    cells.extend(sold.iter().rev().map(|capacity_type| {
        let offered = available().filter(|offering| offering.capacity_type == *capacity_type);
        offered.map(|offering| offering.price).min().map_or("-".into(), |price| format!("{:.4}", price.dollars()))
    }));
    cells
}
