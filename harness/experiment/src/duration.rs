//! Lengths of time, as users write them.

use std::ops::RangeInclusive;
use std::time::Duration;

/// The end is about 31 years, which keeps arithmetic on deadlines from overflowing.
const SENSIBLE: RangeInclusive<Duration> = Duration::from_millis(1)..=Duration::from_secs(1_000_000_000);

/// Reads a positive time such as `90`, `1.5s`, `500ms`, `10m` or `2h`. A bare number is seconds.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let words: Vec<_> = text.split_whitespace().collect();
    let has_split_number = words
        .windows(2)
        .any(|pair| !pair[0].ends_with(char::is_alphabetic) && !pair[1].starts_with(char::is_alphabetic));
    let time = match text.trim().parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        // humantime would join the digits, and read `1 30s` as 130 s.
        Err(_) if has_split_number => None,
        // The zero admits `.5s`. In capitals, `M` would be a month.
        Err(_) => humantime::parse_duration(&format!("0{}", text.trim().to_lowercase())).ok(),
    };
    time.filter(|time| SENSIBLE.contains(time))
        .ok_or_else(|| format!("`{text}` is not a time; write 90, 500ms, 30s, 10m or 2h"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_units_and_refuses_the_rest() {
        for (text, milliseconds) in [
            ("90", 90_000),
            ("1.5s", 1500),
            ("250 ms", 250),
            ("2M", 120_000),
            (".5h", 1_800_000),
            ("1m 30s", 90_000),
        ] {
            assert_eq!(parse_duration(text), Ok(Duration::from_millis(milliseconds)));
        }
        for text in ["", "0", "-1", "nan", "inf", "1e99", "40 years", "3 laps", "s", "1,5", "1 30s", "1. 5s"]
        {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }
}
