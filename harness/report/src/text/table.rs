//! A table of strings, which text, Markdown and LaTeX each lay out in their own way.

use gimbal_results::Cell;

use crate::format::columns;

/// Which side of its column a cell keeps to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Align {
    Left,
    Right,
}

pub(crate) struct Table {
    pub columns: Vec<(&'static str, Align)>,
    pub rows: Vec<Vec<String>>,
}

impl Table {
    /// Removes a column whose cells are all the same, and so say nothing.
    pub fn without_constant(self, heading: &str) -> Self {
        let is_constant = |at: usize| self.rows.iter().all(|row| row[at] == self.rows[0][at]);
        if self.position(heading).is_some_and(is_constant) { self.without(heading) } else { self }
    }

    /// Removes the column of benchmarks if the only one has no name.
    pub fn without_unnamed(self) -> Self {
        if self.rows.iter().all(|row| row[0] == Cell::UNNAMED) { self.without("benchmark") } else { self }
    }

    fn position(&self, heading: &str) -> Option<usize> {
        self.columns.iter().position(|column| column.0 == heading)
    }

    /// Removes a column.
    pub fn without(mut self, heading: &str) -> Self {
        if let Some(at) = self.position(heading) {
            self.columns.remove(at);
            self.rows.iter_mut().for_each(|row| drop(row.remove(at)));
        }
        self
    }

    /// The table in aligned columns, indented by two spaces.
    pub fn text(&self) -> String {
        let headings = self.columns.iter().map(|column| column.0.to_owned()).collect();
        columns(&[&[headings], &self.rows[..]].concat(), |at| self.columns[at].1 == Align::Right)
    }
}
