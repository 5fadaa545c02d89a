//! Small edits to JSON, in which null stands for a field that is absent.

use serde_json::Value as Json;

pub fn take(parent: &mut Json, field: &str) -> Json {
    parent.as_object_mut().and_then(|fields| fields.remove(field)).unwrap_or_default()
}

/// Leaves the field out if the value is null or an empty collection.
pub fn put(parent: &mut Json, field: &str, value: Json) {
    if is_empty(&value) {
        take(parent, field);
    } else {
        parent[field] = value;
    }
}

pub fn put_default(parent: &mut Json, field: &str, value: impl Into<Json>) {
    if parent[field].is_null() {
        put(parent, field, value.into());
    }
}

pub fn is_empty(value: &Json) -> bool {
    match value {
        Json::Null => true,
        Json::Array(items) => items.is_empty(),
        Json::Object(fields) => fields.is_empty(),
        _ => false,
    }
}

pub fn text(value: &Json) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn items(list: &Json) -> &[Json] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub fn entries(map: &Json) -> impl Iterator<Item = (&str, &Json)> {
    map.as_object().into_iter().flatten().map(|(key, value)| (key.as_str(), value))
}

/// The entries of both maps. Those of `upper` win.
pub fn layered(lower: &Json, upper: &Json) -> Json {
    entries(lower).chain(entries(upper)).map(|(key, value)| (key, value.clone())).collect()
}

/// Removes the entries whose key matches, and returns those keys.
pub fn remove_keys(parent: &mut Json, field: &str, matches: impl Fn(&str) -> bool) -> Vec<String> {
    let mut map = take(parent, field);
    let keys: Vec<_> = entries(&map).map(|(key, _)| key.to_owned()).filter(|key| matches(key)).collect();
    for key in &keys {
        take(&mut map, key);
    }
    put(parent, field, map);
    keys
}
