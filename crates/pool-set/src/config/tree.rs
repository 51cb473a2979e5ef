//! A document as a tree of text, whichever deserializer it came through.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;

/// Where something stands in the file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Position {
    pub line: u64,
    pub column: u64,
    /// The start and end in the text that was parsed.
    pub bytes: Option<(usize, usize)>,
}

#[derive(Debug)]
pub(super) struct Node {
    pub content: Content,
    /// Where the node is written. For one that came by alias or merge, that is under the anchor.
    pub position: Option<Position>,
    /// How the file spells a `Converted` or `Empty` node, if that is known.
    pub written: Option<String>,
}

#[derive(Debug)]
pub(super) enum Content {
    Empty,
    /// A scalar. Its key decides how it is read, so `"4"` and `4` are the same.
    Text(String),
    /// A scalar that the parser took for a number or a flag, in plain form: `16` for `0x10`.
    Converted(String),
    List(Vec<Node>),
    /// In the order of the file, repeated keys included, and then those that were merged in.
    Map(Vec<Entry>),
}

#[derive(Debug)]
pub(super) struct Entry {
    pub key: String,
    pub line: Option<u64>,
    pub value: Node,
    /// 0 for a mapping's own keys. Each mapping that is merged in has a higher one than the last.
    pub layer: usize,
}

/// The entries that no earlier layer overrides. Keys are the same if `identity` says so.
pub(super) fn in_force<'a, K: Hash + Eq>(
    entries: &'a [Entry],
    identity: impl Fn(&'a str) -> K,
) -> impl Iterator<Item = &'a Entry> {
    let mut layers = HashMap::new();
    (entries.iter()).filter(move |entry| {
        *layers.entry(identity(&entry.key)).or_insert(entry.layer) == entry.layer
    })
}

impl Node {
    /// Adds the positions of this node and of everything below it.
    pub fn collect_positions(&self, positions: &mut HashSet<Position>) {
        positions.extend(self.position);
        match &self.content {
            Content::List(items) => items
                .iter()
                .for_each(|item| item.collect_positions(positions)),
            Content::Map(entries) => entries
                .iter()
                .for_each(|entry| entry.value.collect_positions(positions)),
            Content::Empty | Content::Text(_) | Content::Converted(_) => {}
        }
    }

    /// Fills in `written` here and below, from the `source` that was parsed.
    pub fn recover_spelling(&mut self, source: &str) {
        match &mut self.content {
            Content::List(items) => items
                .iter_mut()
                .for_each(|item| item.recover_spelling(source)),
            Content::Map(entries) => entries
                .iter_mut()
                .for_each(|entry| entry.value.recover_spelling(source)),
            Content::Empty | Content::Converted(_) => {
                self.written = (self.position.and_then(|at| at.bytes))
                    .and_then(|(start, end)| source.get(start..end))
                    // With a tag, a number can also stand in quotes or in a block.
                    .map(|text| text.trim().trim_matches(['"', '\'']).to_owned())
                    .filter(|text| !text.is_empty());
            }
            Content::Text(_) => {}
        }
    }

    /// Names what was found here, for a message.
    pub fn describe(&self) -> String {
        match &self.content {
            Content::Empty => "nothing".to_owned(),
            Content::Text(text) | Content::Converted(text) => crate::text::Quoted(text).to_string(),
            Content::List(_) => "a list".to_owned(),
            Content::Map(_) => "a mapping".to_owned(),
        }
    }
}
