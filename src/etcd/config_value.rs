//! The types of the values in etcd's config file. etcd exits on a value of another type.

use std::time::Duration;

use serde_json::Value;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ValueType {
    Bool,
    Int,
    Uint,
    Uint32,
    /// A duration, which the file holds as a number of nanoseconds.
    Nanoseconds,
    /// A duration, which the file holds as a number of milliseconds.
    Milliseconds,
    Text,
    /// A list, which the file holds as one string with commas.
    CommaList,
    List,
    CompactionMode,
    /// A string that holds a count or one of Go's durations.
    Retention,
    SocketOptions,
}

impl ValueType {
    /// Returns true if etcd wants strings here, even for text that looks like a number or a boolean.
    pub fn is_textual(self) -> bool {
        matches!(self, Self::Text | Self::CommaList | Self::List | Self::CompactionMode | Self::Retention)
    }

    /// Returns `value` as etcd's config file wants it, or says what is expected. A value that etcd accepts is returned
    /// as it is, because any change to the file restarts the members.
    pub fn convert(self, value: &Value) -> Result<Value, String> {
        let converted = match self {
            Self::Bool => boolean(value),
            Self::Int => integer(value, i64::MIN.into(), i64::MAX.into()),
            Self::Uint => integer(value, 0, u64::MAX.into()),
            Self::Uint32 => integer(value, 0, u32::MAX.into()),
            Self::Nanoseconds => Self::Int.convert(value).ok().or_else(|| duration_in(value, 1)),
            Self::Milliseconds => Self::Uint.convert(value).ok().or_else(|| duration_in(value, 1_000_000)),
            Self::Text => text(value).map(Value::from),
            Self::CommaList => texts(value).map(|items| items.join(",").into()),
            Self::List => match value.as_str() {
                Some(list) => Some(list.split(',').map(str::trim).filter(|item| !item.is_empty()).collect()),
                None => texts(value).map(Value::from),
            },
            Self::CompactionMode => matches!(value.as_str(), Some("periodic" | "revision" | "")).then(|| value.clone()),
            Self::Retention => text(value).and_then(retention).map(Value::from),
            Self::SocketOptions => socket_options(value),
        };
        converted.ok_or_else(|| format!("{value} is not {}", self.expected()))
    }

    fn expected(self) -> &'static str {
        match self {
            Self::Bool => "true or false",
            Self::Int => "a whole number, written in digits without a unit or leading zeros",
            Self::Uint => "a whole number from 0 up, written in digits without a unit or leading zeros",
            Self::Uint32 => "a whole number from 0 to 4294967295",
            Self::Nanoseconds => "a duration, such as 500ms, 5s or 10m",
            Self::Milliseconds => "a whole number of milliseconds, such as 100 or 100ms",
            Self::Text => "a single value",
            Self::CommaList | Self::List => "a list of single values",
            Self::CompactionMode => "`periodic` or `revision`",
            Self::Retention => "a duration such as 8h, or a whole number of hours or revisions",
            Self::SocketOptions => "a mapping in which `reuse-port` and `reuse-address` are true or false",
        }
    }
}

/// Returns the number that etcd reads from `value`. It accepts 5.0 for 5.
pub fn whole_number(value: &Value) -> Option<i128> {
    let float = || value.as_f64().filter(|number| number.fract() == 0.0).map(|number| number as i128);
    value.as_number()?.as_i128().or_else(float)
}

fn boolean(value: &Value) -> Option<Value> {
    match text(value)?.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" => Some(true.into()),
        "false" | "no" | "off" => Some(false.into()),
        _ => None,
    }
}

fn integer(value: &Value, min: i128, max: i128) -> Option<Value> {
    let number = match value.as_str() {
        Some(text) => Value::Number(text.parse().ok()?),
        None => value.clone(),
    };
    let whole = whole_number(&number).filter(|whole| (min..=max).contains(whole))?;
    if value.is_number() { Some(number) } else { serde_json::Number::from_i128(whole).map(Value::Number) }
}

/// Returns a duration with a unit, such as `5s`, as a whole number of `unit` nanoseconds.
fn duration_in(value: &Value, unit: u128) -> Option<Value> {
    let nanoseconds = duration(value.as_str()?)?.as_nanos();
    i64::try_from(nanoseconds / unit).ok().filter(|_| nanoseconds.is_multiple_of(unit)).map(Value::from)
}

/// A capital M is refused, because it may mean minutes or months.
fn duration(text: &str) -> Option<Duration> {
    humantime::parse_duration(text).ok().filter(|_| !text.contains('M'))
}

fn text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        Value::Null | Value::Array(_) | Value::Object(_) => None,
    }
}

fn texts(value: &Value) -> Option<Vec<String>> {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter().map(text).collect()
}

/// Go has no unit above the hour, so a retention such as `7d` is rewritten in seconds.
fn retention(text: String) -> Option<String> {
    if text.is_empty() || text.parse::<i64>().is_ok_and(|count| count >= 0) || is_go_duration(&text) {
        return Some(text);
    }
    let span = duration(&text).filter(|span| span.subsec_nanos() == 0 && i64::try_from(span.as_nanos()).is_ok())?;
    Some(format!("{}s", span.as_secs()))
}

/// Returns true if `text` is one or more numbers, each followed by a unit that Go's `time.ParseDuration` knows.
fn is_go_duration(text: &str) -> bool {
    let text = text.strip_prefix(['+', '-']).unwrap_or(text);
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut numbers = text.split(|c| !is_numeric(c)).filter(|part| !part.is_empty());
    let mut units = text.split(is_numeric).filter(|part| !part.is_empty());
    text.starts_with(is_numeric)
        && !text.ends_with(is_numeric)
        && numbers.all(|number| number.parse::<f64>().is_ok())
        && units.all(|unit| ["ns", "us", "µs", "μs", "ms", "s", "m", "h"].contains(&unit))
}

/// The options that `socket-options` may hold. etcd ignores any other.
pub const SOCKET_OPTIONS: [&str; 2] = ["reuse-port", "reuse-address"];

fn socket_options(value: &Value) -> Option<Value> {
    let option = |(name, value): (&String, &Value)| {
        Some((name.clone(), if SOCKET_OPTIONS.contains(&name.as_str()) { boolean(value)? } else { value.clone() }))
    };
    value.as_object()?.iter().map(option).collect::<Option<_>>().map(Value::Object)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::ValueType::*;

    #[test]
    fn a_value_that_etcd_accepts_is_kept_as_it_is() {
        for (value_type, values) in [
            (Bool, json!([true, false])),
            (Int, json!([-1, 0, 8_589_934_592_u64, 5000.0])),
            (Uint, json!([u64::MAX])),
            (Nanoseconds, json!([30, 0, -1, 5_000_000_000_u64])),
            (Milliseconds, json!([100])),
            (Text, json!(["", "5s", "a, b"])),
            (CommaList, json!(["a, b"])),
            (List, json!([[], ["a,b", "c"]])),
            (Retention, json!(["", "12", "8h", "1.5h", "1h30m", ".5h"])),
            (SocketOptions, json!([{"reuse-port": true, "other": 1}])),
        ] {
            for value in values.as_array().unwrap() {
                assert_eq!(value_type.convert(value).unwrap().to_string(), value.to_string(), "{value_type:?}");
            }
        }
    }

    #[test]
    fn a_value_with_one_meaning_is_converted() {
        for (value_type, value, converted) in [
            (Bool, json!("True"), json!(true)),
            (Uint, json!("5000"), json!(5000)),
            (Int, json!("8e9"), json!(8_000_000_000_u64)),
            (Nanoseconds, json!("25s"), json!(25_000_000_000_u64)),
            (Nanoseconds, json!("1m30s"), json!(90_000_000_000_u64)),
            (Milliseconds, json!("100ms"), json!(100)),
            (Milliseconds, json!("1.5s"), json!(1500)),
            (Text, json!(12), json!("12")),
            (CommaList, json!(["a", "b"]), json!("a,b")),
            (List, json!("a, b"), json!(["a", "b"])),
            (Retention, json!(12), json!("12")),
            (Retention, json!("1d"), json!("86400s")),
            (SocketOptions, json!({"reuse-port": "true"}), json!({"reuse-port": true})),
        ] {
            assert_eq!(value_type.convert(&value), Ok(converted), "{value}");
        }
    }

    #[test]
    fn any_other_value_is_refused() {
        for (value_type, values) in [
            (Bool, json!(["maybe", 2, [true]])),
            (Int, json!(["8GB", 1.5, u64::MAX, 1e300, true])),
            (Uint, json!(["10k", -1, "010", ""])),
            (Uint32, json!([4_294_967_296_u64])),
            (Nanoseconds, json!(["soon", "5M", "300years", 0.5])),
            (Milliseconds, json!(["1500us", -1])),
            (Text, json!([["a"]])),
            (CompactionMode, json!(["hourly"])),
            (Retention, json!(["h", "1h30", 1.5, -1, "1..2h"])),
            (SocketOptions, json!([true, {"reuse-port": 7}])),
        ] {
            for value in values.as_array().unwrap() {
                assert!(value_type.convert(value).is_err(), "{value_type:?} {value}");
            }
        }
    }
}
