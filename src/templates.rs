//! Renders the embedded files of `templates/`.
//!
//! Tera escapes nothing, so each value that is not a number or a validated path goes through the filter of its
//! target format: `yaml` or `shell`.

use serde::Serialize;
use tera::{Context, Kwargs, State, Tera, Value};

use crate::error::{Error, ErrorId, Result};

/// Renders `template`, which is the text of a file in `templates/`.
pub fn render(template: &str, values: &impl Serialize) -> Result<String> {
    let mut tera = Tera::default();
    tera.register_filter("shell", |text: &str, _: Kwargs, _: &State| crate::ssh::quote(text));
    tera.register_filter("yaml", |value: Value, _: Kwargs, _: &State| yaml(&value));
    Context::from_serialize(values)
        .and_then(|context| tera.render_str(template, &context, false))
        .map_err(|error| Error::failed(ErrorId::Template, format!("cannot render a template: {error}")))
}

/// Returns `value` as one line of YAML. JSON is valid YAML, except for a few characters that YAML forbids or treats as
/// line breaks, so those are escaped.
fn yaml(value: &Value) -> String {
    let json = serde_json::to_string(value).unwrap_or_default();
    let escape = |c: char| match c {
        '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => {
            format!("\\u{:04x}", c as u32)
        }
        c => c.to_string(),
    };
    json.chars().map(escape).collect()
}

pub fn to_yaml(value: &serde_json::Value) -> Result<String> {
    serde_yaml::to_string(value)
        .map_err(|error| Error::failed(ErrorId::Template, format!("cannot write YAML: {error}")))
}
