//! The pieces of which the terminal and the HTML page both make their presentation.

use crate::text::table::Table;

/// A piece of the presentation.
pub(crate) enum Part {
    Title(String),
    Heading(&'static str),
    Paragraph(String),
    /// A sentence with its supporting lines.
    Finding(String, Vec<String>),
    Table(Table),
}

/// The `content` under a heading, or nothing if there is none.
pub(super) fn section(heading: &'static str, content: impl IntoIterator<Item = Part>) -> Vec<Part> {
    let content: Vec<_> = content.into_iter().collect();
    (!content.is_empty()).then_some(Part::Heading(heading)).into_iter().chain(content).collect()
}

/// `amount` in percent of `whole`, with its sign and without the percent sign.
pub(super) fn signed_share(amount: f64, whole: f64) -> String {
    format!("{:+.1}", (1000.0 * amount / whole).round() / 10.0 + 0.0)
}
