//! A command as the user wrote it, split into words without a shell.

use std::env;
use std::os::unix::fs::PermissionsExt;
use std::path::{self, Path, PathBuf};

use crate::Error;
use crate::environment::{self, Variables};

/// Leading `NAME=value` words, a program and its arguments.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct CommandLine {
    /// The variables that it sets.
    pub variables: Variables,
    /// The program, as written.
    pub program: String,
    /// The arguments.
    pub args: Vec<String>,
}

impl CommandLine {
    /// Splits `text` as a shell would. What only a shell could do is refused, with `way_out` as advice:
    /// passed on as an argument, `< input` would quietly measure the wrong thing.
    pub fn parse(text: &str, way_out: &str) -> Result<Self, String> {
        if let Some(operator) = shell_operator(text) {
            return Err(format!("`{text}` has `{operator}`, which needs a shell; quote it, or {way_out}"));
        }
        let words = shlex::split(text).ok_or_else(|| format!("`{text}` has a quote that is never closed"))?;
        let mut variables = Variables::new();
        let mut words = words.into_iter();
        while let Some(word) = words.next() {
            match word.split_once('=').filter(|(name, _)| environment::is_name(name)) {
                Some((name, value)) => {
                    environment::check_name(name)?;
                    variables.insert(name.to_owned(), value.to_owned());
                }
                None if word.is_empty() => break,
                None => return Ok(Self { variables, program: word, args: words.collect() }),
            }
        }
        Err(format!("the command `{text}` names no program"))
    }

    /// The absolute path of the program, for a run that starts in `directory`, or else here.
    pub fn locate(&self, directory: Option<&Path>) -> Result<PathBuf, Error> {
        let (name, directory) = (&self.program, directory.unwrap_or(Path::new(".")));
        let here = path::absolute(directory.join(name)).map_err(Error::reading(directory))?;
        let problem = if name.contains('/') {
            match here.metadata() {
                Ok(file) if file.is_dir() => "it is a folder".to_owned(),
                Ok(file) if file.permissions().mode() & 0o111 == 0 => "it is not executable".to_owned(),
                Ok(_) => return Ok(here),
                Err(error) => error.to_string(),
            }
        } else {
            let search = self.variables.get("PATH").map(Into::into).or_else(|| env::var_os("PATH"));
            match which::which_in(name, search.or(Some("/usr/bin:/bin".into())), directory) {
                Ok(found) => return path::absolute(&found).map_err(Error::reading(&found)),
                Err(_) if here.is_file() => format!("it is not on the PATH; did you mean `./{name}`?"),
                Err(_) => {
                    "it is not on the PATH; a program and its arguments go in one pair of quotes".to_owned()
                }
            }
        };
        Err(Error::Failed(format!("cannot run `{name}`: {problem}")))
    }

    /// The variables as a shell takes them, each followed by a space.
    pub fn assignments(&self) -> String {
        self.variables.iter().map(|(name, value)| format!("{name}={} ", quote(value))).collect()
    }

    /// The program and its arguments, quoted for a shell.
    pub fn words(&self) -> String {
        join(std::iter::once(&self.program).chain(&self.args))
    }
}

/// One word, quoted for a shell if it has to be.
pub fn quote(word: &str) -> String {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "-_=+,./:@%".contains(letter);
    if !word.is_empty() && word.chars().all(is_plain) {
        return word.to_owned();
    }
    format!("'{}'", word.replace('\'', r"'\''"))
}

pub(crate) fn join<'a>(words: impl IntoIterator<Item = &'a String>) -> String {
    words.into_iter().map(|word| quote(word)).collect::<Vec<_>>().join(" ")
}

/// The first character that a shell would act on.
pub(crate) fn shell_operator(text: &str) -> Option<char> {
    let mut open_quote = None;
    let mut letters = text.char_indices().peekable();
    while let Some((at, letter)) = letters.next() {
        let is_in_flag = || text[..at].rsplit(' ').next().is_some_and(|word| word.starts_with("--"));
        match (open_quote, letter) {
            // A shell leaves these alone too, as in `--filter=parse.*$`.
            (None, '*') if is_in_flag() => {}
            (_, '$') if letters.peek().is_none_or(|next| next.1 == ' ') => {}
            (Some(quote), _) if quote == letter => open_quote = None,
            (Some('\''), _) => {}
            (_, '\\') => drop(letters.next()),
            (None, '\'' | '"') => open_quote = Some(letter),
            (None, '|' | '&' | ';' | '<' | '>' | '*') | (_, '$' | '`') => return Some(letter),
            _ => {}
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    #[test]
    fn leading_assignments_are_variables_and_later_ones_are_arguments() {
        let line = CommandLine::parse("A=1 B='x y' ./run C=3 \"a|b\" '$x' \\>", "").unwrap();
        assert_eq!(line.variables, Variables::from([("A".into(), "1".into()), ("B".into(), "x y".into())]));
        assert_eq!(line.program, "./run");
        assert_eq!(line.args, ["C=3", "a|b", "$x", ">"]);
        assert_eq!(CommandLine::parse("a --only=b.*$ c", "").unwrap().args, ["--only=b.*$", "c"]);
    }

    #[test]
    fn what_needs_a_shell_is_refused() {
        for text in ["a | b", "a <in", "a; b", "a && b", "a \"$HOME\"", "a `b`", "a *.txt"] {
            assert!(CommandLine::parse(text, "").unwrap_err().contains("needs a shell"), "{text}");
        }
        for (text, problem) in [("a 'b", "never closed"), (" ", "no program"), ("GIMBAL_SEED=1 a", "anew")] {
            assert!(CommandLine::parse(text, "").unwrap_err().contains(problem), "{text}");
        }
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]
        #[test]
        fn quoted_words_parse_back(args in prop::collection::vec("[ -~é\n]{0,8}", 0..5)) {
            let line = CommandLine { program: "./a b".into(), args, ..CommandLine::default() };
            prop_assert_eq!(CommandLine::parse(&line.words(), ""), Ok(line));
        }
    }
}
