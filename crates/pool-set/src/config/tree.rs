//! A document as a tree of text, whichever deserializer it came through.

use std::collections::HashSet;

/// Where something stands in the file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Position {
    pub line: u64,
    pub column: u64,
}

#[derive(Debug)]
pub(super) struct Node {
    pub content: Content,
    /// Where the node is written. For one that came by alias or merge, that is under the anchor.
    pub position: Option<Position>,
}

#[derive(Debug)]
pub(super) enum Content {
    Empty,
    /// Any scalar. Its key decides how it is read, so `"4"` and `4` are the same.
    Text(String),
    List(Vec<Node>),
    /// In the order of the file, repeated keys included.
    Map(Vec<Entry>),
}

#[derive(Debug)]
pub(super) struct Entry {
    pub key: String,
    pub line: Option<u64>,
    pub value: Node,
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
            Content::Empty | Content::Text(_) => {}
        }
    }

    /// Names what was found here, for a message.
    pub fn describe(&self) -> String {
        match &self.content {
            Content::Empty => "nothing".to_owned(),
            Content::Text(text) => crate::text::Quoted(text).to_string(),
            Content::List(_) => "a list".to_owned(),
            Content::Map(_) => "a mapping".to_owned(),
        }
    }
}
