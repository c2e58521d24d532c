//! Where the children of a call's large arrays and objects are, so that reading them all takes linear time.

use std::collections::BTreeMap;
use std::ops::Range;

use trunnion::host::json::{Raw, Type, pointer_step};

/// A value of up to this size is searched anew each time.
const SEARCHED_BYTES: usize = 256;

/// By the offset of their parent. Only those that a pointer has led through.
#[derive(Default)]
pub(super) struct Index(BTreeMap<usize, Children>);

enum Children {
    Items(Vec<Range<usize>>),
    /// By their keys as a pointer spells them.
    Members(BTreeMap<String, Range<usize>>),
}

impl Index {
    /// As `root.pointer(pointer)`. `root` must be the same each time.
    pub fn find<'a>(&mut self, root: Raw<'a>, mut pointer: &str) -> Option<Raw<'a>> {
        let mut value = root;
        while value.text().len() > SEARCHED_BYTES && !pointer.is_empty() {
            let steps = pointer.strip_prefix('/')?;
            let (step, rest) = steps.split_at(steps.find('/').unwrap_or(steps.len()));
            let place = match self.children(root, value) {
                Children::Items(items) => {
                    let is_plain = step == "0" || !step.starts_with(['0', '+']);
                    items.get(step.parse::<usize>().ok().filter(|_| is_plain)?)
                }
                Children::Members(members) => members.get(step),
            };
            (value, pointer) = (Raw::scanned(&root.text()[place?.clone()]), rest);
        }
        value.pointer(pointer)
    }

    /// The number of children of `value`, a part of `root`, if it has been worth noting.
    pub fn length(&mut self, root: Raw<'_>, value: Raw<'_>) -> Option<usize> {
        let is_large = value.text().len() > SEARCHED_BYTES && value.is(Type::Array);
        match is_large.then(|| self.children(root, value))? {
            Children::Items(items) => Some(items.len()),
            Children::Members(_) => None,
        }
    }

    fn children(&mut self, root: Raw<'_>, parent: Raw<'_>) -> &Children {
        let place = |part: Raw<'_>| {
            let start = part.text().as_ptr().addr() - root.text().as_ptr().addr();
            start..start + part.text().len()
        };
        self.0.entry(place(parent).start).or_insert_with(|| match parent.kind() {
            Type::Array => Children::Items(parent.items().map(place).collect()),
            _ => Children::Members(
                parent.members().map(|(key, value)| (pointer_step(&key), place(value))).collect(),
            ),
        })
    }
}
