//! Reads the keys of one mapping, and keeps a record of what each came to.

use std::collections::HashMap;

use super::keys::{Applies, Key};
use super::tree::{Content, Entry, Node, in_force};
use super::values::Form;
use super::{ConfigLoader, Cpus, variables};
use crate::error::{Problem, Problems};
use crate::text::{Quoted, did_you_mean, fold, one_of};

/// What one key came to, with formulas and variables worked out.
#[derive(Clone, Debug)]
pub struct Setting {
    key: &'static str,
    value: String,
    is_default: bool,
    pub(crate) applies: Applies,
    pub(crate) line: Option<u64>,
}

impl Setting {
    /// The key, as the documentation spells it.
    pub fn key(&self) -> &'static str {
        self.key
    }

    /// The value, in a form that a file could hold.
    pub fn value(&self) -> &str {
        &self.value
    }

    /// Whether the file left the key out.
    pub fn is_default(&self) -> bool {
        self.is_default
    }

    /// Whether a reload can change it.
    pub fn is_live(&self) -> bool {
        self.applies == Applies::Live
    }
}

/// Settings are equal if they have the same effect, wherever and whether they were written.
impl PartialEq for Setting {
    fn eq(&self, other: &Self) -> bool {
        (self.key, &self.value) == (other.key, &other.value)
    }
}

impl Eq for Setting {}

/// What all the sections of one file share.
pub(super) struct Context {
    pub loader: ConfigLoader,
    pub cpus: Cpus,
    pub problems: Problems,
    /// The names of the file's pools.
    pub pools: Vec<String>,
}

impl Context {
    /// The text of a single value, with its variables expanded.
    pub fn text(&self, node: &Node) -> Result<String, String> {
        match &node.content {
            Content::Converted(text) => Ok(text.clone()),
            Content::Text(text) => variables::expand(text, |name| self.loader.lookup(name))
                .map(|text| text.trim().to_owned()),
            _ => Err(format!("found {}", node.describe())),
        }
    }

    /// Like [`text`](Self::text) for the name of a pool, in which `1.10` is not `1.1`.
    pub fn name(&self, node: &Node) -> Result<String, String> {
        match (&node.written, &node.content) {
            (Some(written), _) => Ok(written.clone()),
            // An application's own deserializer has given only the value.
            (None, Content::Converted(value)) => {
                let mut fitting = self.pools.iter().filter(|name| has_value(name, value));
                match (fitting.next(), fitting.next()) {
                    (Some(one), Some(other)) => Err(format!(
                        "{} could be {} or {}; put the name in quotes",
                        Quoted(value),
                        Quoted(one),
                        Quoted(other)
                    )),
                    (only, _) => Ok(only.unwrap_or(value).clone()),
                }
            }
            _ => self.text(node),
        }
    }

    fn value<F: Form>(&self, node: &Node) -> Result<F::Value, String> {
        let text = match &node.content {
            Content::List(items) if F::TAKES_LIST => items
                .iter()
                .map(|item| self.text(item))
                .collect::<Result<Vec<_>, _>>()?
                .join(","),
            _ if F::IS_NAME => self.name(node)?,
            _ => self.text(node)?,
        };
        F::read(&text, self.cpus).map_err(|fault| match &node.content {
            Content::Text(written) if written.trim() != text => {
                format!("{} (from {}) {fault}", Quoted(&text), Quoted(written))
            }
            _ => format!("{} {fault}", Quoted(&text)),
        })
    }
}

/// Whether a parser could have converted `name` to `value`.
fn has_value(name: &str, value: &str) -> bool {
    let number = |text: &str| {
        let text = text.replace('_', "");
        let in_radix =
            |(prefix, radix)| u64::from_str_radix(text.strip_prefix(prefix)?, radix).ok();
        let whole = [("0x", 16), ("0o", 8), ("0b", 2)]
            .into_iter()
            .find_map(in_radix);
        let whole = whole.map(i128::from).or_else(|| text.parse().ok());
        (whole.map(|whole| whole.to_string()))
            .or_else(|| text.parse::<f64>().ok().map(|real| format!("{real:?}")))
    };
    name.eq_ignore_ascii_case(value) || number(name).is_some_and(|number| number == value)
}

/// One mapping. A bad value is noted as a problem and reading goes on, as if it had been left out.
pub(super) struct Section<'a, 'c> {
    pub context: &'c mut Context,
    pool: Option<&'a str>,
    line: Option<u64>,
    /// By folded key.
    entries: HashMap<String, &'a Entry>,
    /// The keys that this section takes, as far as it has been read.
    asked: Vec<&'static str>,
    settings: Vec<Setting>,
    problems_before: usize,
}

impl<'a, 'c> Section<'a, 'c> {
    pub fn new(
        context: &'c mut Context,
        pool: Option<&'a str>,
        line: Option<u64>,
        entries: &'a [Entry],
    ) -> Self {
        let mut section = Self {
            problems_before: context.problems.len(),
            context,
            pool,
            line,
            entries: HashMap::new(),
            asked: Vec::new(),
            settings: Vec::new(),
        };
        for entry in in_force(entries, |key| fold(key).collect::<String>()) {
            if let Some(first) = section.entries.insert(fold(&entry.key).collect(), entry) {
                section.refuse_entry(entry, format!("given twice{}; keep one", also_on(first)));
            }
        }
        section
    }

    /// The entry for a key that this section takes.
    pub fn entry(&mut self, name: &'static str) -> Option<&'a Entry> {
        if !self.asked.contains(&name) {
            self.asked.push(name);
        }
        self.find(name)
    }

    fn find(&self, name: &str) -> Option<&'a Entry> {
        self.entries.get(&fold(name).collect::<String>()).copied()
    }

    /// Whether the file gives the key, with a good value or not.
    pub fn has<F>(&self, key: &Key<F>) -> bool {
        self.find(key.name).is_some()
    }

    pub fn optional<F: Form>(&mut self, key: &Key<F>) -> Option<F::Value> {
        let entry = self.entry(key.name)?;
        match self.context.value::<F>(&entry.value) {
            Ok(value) => Some(self.record(key, value, Some(entry))),
            Err(fault) => {
                self.refuse(key, format!("{fault}; expected {}", F::accepted()));
                None
            }
        }
    }

    pub fn or<F: Form>(&mut self, key: &Key<F>, default: F::Value) -> F::Value {
        self.optional(key)
            .unwrap_or_else(|| self.record(key, default, None))
    }

    pub fn required<F: Form>(&mut self, key: &Key<F>) -> Option<F::Value> {
        if !self.has(key) {
            self.refuse(key, format!("is missing; expected {}", F::accepted()));
        }
        self.optional(key)
    }

    fn record<F: Form>(
        &mut self,
        key: &Key<F>,
        value: F::Value,
        entry: Option<&Entry>,
    ) -> F::Value {
        self.settings.push(Setting {
            key: key.name,
            value: F::show(&value),
            is_default: entry.is_none(),
            applies: key.applies,
            line: entry.and_then(|entry| entry.line),
        });
        value
    }

    /// Whether every value so far was good. If not, comparing them would only mislead.
    pub fn is_sound(&self) -> bool {
        self.context.problems.len() == self.problems_before
    }

    pub fn refuse<F>(&mut self, key: &Key<F>, message: impl Into<String>) {
        let line = self.find(key.name).map_or(self.line, |entry| entry.line);
        self.context.problems.push(
            Problem::new(message)
                .at_line(line)
                .in_pool(self.pool)
                .at_key(key.name),
        );
    }

    pub fn refuse_entry(&mut self, entry: &Entry, message: impl Into<String>) {
        self.context.problems.push(
            Problem::new(message)
                .at_line(entry.line)
                .in_pool(self.pool)
                .at_key(&entry.key),
        );
    }

    /// Counts `names` among the keys taken, without reading them.
    pub fn allow(&mut self, names: &[&'static str]) {
        for name in names {
            self.entry(name);
        }
    }

    /// The entries that nothing asked for, in the order of the file.
    pub fn unread(&self) -> Vec<&'a Entry> {
        let mut unread = self.entries.clone();
        for name in &self.asked {
            unread.remove(&fold(name).collect::<String>());
        }
        let mut unread: Vec<_> = unread.into_values().collect();
        unread.sort_by_key(|entry| (entry.line, &entry.key));
        unread
    }

    /// Refuses an unread entry. `owner` names this section, and `fault` replaces "unknown key".
    pub fn refuse_unread(&mut self, entry: &Entry, owner: &str, fault: Option<&str>) {
        if self.context.problems.is_full() {
            return;
        }
        let fault = match fault {
            Some(fault) => fault.to_owned(),
            None if entry.key.contains([':', '=']) => {
                "unknown key (write `key: value`, with a space after the colon)".to_owned()
            }
            None if entry.key.starts_with(|c: char| c.is_ascii_digit()) => {
                "unknown key (between braces, a value with a comma needs quotes)".to_owned()
            }
            None => format!(
                "unknown key{}",
                did_you_mean(&entry.key, self.asked.iter().copied())
            ),
        };
        let accepted = one_of(self.asked.iter().copied());
        self.refuse_entry(entry, format!("{fault}; {owner} takes {accepted}"));
    }

    pub fn into_settings(self) -> Vec<Setting> {
        self.settings
    }
}

/// Points from a repeated entry to the first.
pub(super) fn also_on(first: &Entry) -> String {
    first
        .line
        .map(|line| format!(" (also on line {line})"))
        .unwrap_or_default()
}
