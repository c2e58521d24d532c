//! What a server offers, in the order of registration. It can change while serving.

mod definition;
mod given;

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::RwLock;
use trunnion_protocol::method::List;
use trunnion_protocol::template::Match;

pub(crate) use definition::Definition;
use definition::completion_key;

use crate::call::Kind;
use crate::error::SetupError;

type Finder = Box<dyn Fn(Kind, &str) -> Option<Arc<Definition>> + Send + Sync>;

#[derive(Default)]
pub(crate) struct Catalog {
    shelves: RwLock<Shelves>,
    /// It stays set, since tasks outlive their tool.
    offers_tasks: AtomicBool,

    has_tests: AtomicBool,
    /// A gateway has not heard from every upstream yet, so a tool that is missing may still come.
    pub is_incomplete: AtomicBool,
    /// Finds a resource or a method that is not registered, for a gateway.
    pub unlisted: OnceLock<Finder>,
}

#[derive(Default)]
struct Shelves {
    tools: Shelf,
    prompts: Shelf,
    resources: Shelf,
    templates: Shelf,
    completions: Shelf,
    methods: Shelf,
}

#[derive(Default)]
struct Shelf {
    /// Each with its position.
    by_key: BTreeMap<String, (u64, Arc<Definition>)>,
    by_position: BTreeMap<u64, Arc<Definition>>,
    next_position: u64,
    /// Counts removals. They spoil a cursor, since a position means the same only on replicas with one history.
    removals: u64,
}

/// Part of a list, and the state of the list that it was taken from.
pub(crate) struct Page {
    pub entries: Vec<Arc<Definition>>,
    pub next: Option<u64>,
    pub edition: u64,
}

impl Catalog {
    /// Adds a definition. If `replace`, it takes the place of one with the same key.
    pub fn add(&self, definition: Definition, replace: bool) -> Result<(), SetupError> {
        let definition = Arc::new(definition);
        let (kind, key) = (definition.target.kind, &definition.target.key);
        let mut shelves = self.shelves.write();
        let shelf = shelves.of_mut(kind, definition.template.is_some());
        if !replace && shelf.by_key.contains_key(key) {
            return Err(SetupError::definition(format!("{} {key:?} is already registered", kind.name())));
        }
        self.offers_tasks.fetch_or(definition.target.task.is_some(), Ordering::SeqCst);
        self.has_tests.fetch_or(definition.visible.is_some(), Ordering::SeqCst);

        let replaced = shelf.insert(&definition);
        // A handler's captures are the host's, and may do anything when they are dropped.
        drop(shelves);
        drop(replaced);
        Ok(())
    }

    /// Removes a definition, and the completions that were registered for it. Tells whether there was one.
    pub fn remove(&self, kind: Kind, key: &str) -> bool {
        let mut shelves = self.shelves.write();
        let is_template = shelves.templates.by_key.contains_key(key);
        let Some(removed) = shelves.of_mut(kind, is_template).remove(key) else { return false };
        let any_argument = completion_key(Some((kind, key)), None);
        let completions = shelves.completions.remove_prefixed(any_argument.trim_end_matches('*'));
        drop(shelves);
        drop((removed, completions));
        true
    }

    /// A tool, a prompt, a method, or a resource or template by the very text that it is registered under.
    pub fn get(&self, kind: Kind, key: &str) -> Option<Arc<Definition>> {
        let shelves = self.shelves.read();
        let find = |is_template| shelves.of(kind, is_template).get(key);
        let found = find(false).or_else(|| find(true));
        drop(shelves);
        found.or_else(|| self.unlisted.get().filter(|_| kind == Kind::Method)?(kind, key))
    }

    /// The resource with this URI, or else the first template that it fits.
    pub fn resolve(&self, uri: &str) -> Option<(Arc<Definition>, Match)> {
        let shelves = self.shelves.read();
        if let Some(resource) = shelves.resources.get(uri) {
            return Some((resource, Match::Variables("{}".into())));
        }
        let found = shelves.templates.by_position.values().find_map(|entry| {
            let found = entry.template.as_ref()?.apply(uri, entry.allow_traversal);
            (found != Match::No).then(|| (entry.clone(), found))
        });
        drop(shelves);
        found.or_else(|| Some((self.unlisted.get()?(Kind::Resource, uri)?, Match::Variables("{}".into()))))
    }

    /// The closest completion for an argument of a prompt or template.
    pub fn completion(&self, owner: (Kind, &str), argument: &str) -> Option<Arc<Definition>> {
        let shelves = self.shelves.read();
        [(Some(owner), Some(argument)), (Some(owner), None), (None, None)]
            .into_iter()
            .find_map(|(owner, argument)| shelves.completions.get(&completion_key(owner, argument)))
    }

    /// Whether any tool has been able to be a task.
    pub fn offers_tasks(&self) -> bool {
        self.offers_tasks.load(Ordering::SeqCst)
    }

    pub fn has_any(&self, kind: Kind) -> bool {
        let shelves = self.shelves.read();
        [false, true].into_iter().any(|is_template| !shelves.of(kind, is_template).by_key.is_empty())
    }

    /// The entries with a `visible` test that are `wanted` otherwise, and could be on the same `page` or begin the next.
    pub fn tested(
        &self,
        list: List,
        size: usize,
        start: impl FnOnce(u64) -> Option<u64>,
        wanted: impl Fn(&Definition) -> bool,
    ) -> Vec<Arc<Definition>> {
        if !self.has_tests.load(Ordering::SeqCst) {
            return Vec::new();
        }
        let (shelves, mut certain) = (self.shelves.read(), 0);
        let shelf = shelves.listed(list);
        let rest = start(shelf.removals).into_iter().flat_map(|start| shelf.by_position.range(start..));
        let within_reach = rest.map(|(_, entry)| entry).filter(|entry| wanted(entry)).take_while(|entry| {
            certain += usize::from(entry.visible.is_none());
            certain <= size
        });
        within_reach.filter(|entry| entry.visible.is_some()).cloned().collect()
    }

    /// Up to `size` entries that are `wanted`, from the position that `start` gives for the list's edition.
    ///
    /// An entry of which that is not known, as when the list has just changed, is left to the next page. At the very
    /// start it is left out, or the pages might never end.
    pub fn page(
        &self,
        list: List,
        size: usize,
        start: impl FnOnce(u64) -> Option<u64>,
        wanted: impl Fn(&Definition) -> Option<bool>,
    ) -> Option<Page> {
        let shelves = self.shelves.read();
        let shelf = shelves.listed(list);
        let start = start(shelf.removals).filter(|&start| start <= shelf.next_position)?;
        let mut page = Page { entries: Vec::new(), next: None, edition: shelf.removals };
        for (&position, entry) in shelf.by_position.range(start..) {
            match wanted(entry) {
                Some(true) if page.entries.len() < size => page.entries.push(entry.clone()),
                Some(false) => {}
                None if position == start => {}
                _ => return Some(Page { next: Some(position), ..page }),
            }
        }
        Some(page)
    }
}

impl Shelf {
    fn get(&self, key: &str) -> Option<Arc<Definition>> {
        self.by_key.get(key).map(|(_, entry)| entry.clone())
    }

    /// Gives the entry whose place it takes.
    fn insert(&mut self, definition: &Arc<Definition>) -> Option<Arc<Definition>> {
        let key = &definition.target.key;
        let position = self.by_key.get(key).map_or(self.next_position, |(position, _)| *position);
        self.next_position = self.next_position.max(position + 1);
        self.by_key.insert(key.clone(), (position, definition.clone()));
        self.by_position.insert(position, definition.clone())
    }

    fn remove(&mut self, key: &str) -> Option<Arc<Definition>> {
        let (position, _) = self.by_key.remove(key)?;
        self.removals += 1;
        self.by_position.remove(&position)
    }

    fn remove_prefixed(&mut self, prefix: &str) -> Vec<Arc<Definition>> {
        let rest = self.by_key.range::<str, _>((Bound::Included(prefix), Bound::Unbounded));
        let keys: Vec<_> =
            rest.map(|(key, _)| key).take_while(|key| key.starts_with(prefix)).cloned().collect();
        keys.iter().filter_map(|key| self.remove(key)).collect()
    }
}

impl Shelves {
    fn listed(&self, list: List) -> &Shelf {
        match list {
            List::Tools => &self.tools,
            List::Prompts => &self.prompts,
            List::Resources => &self.resources,
            List::Templates => &self.templates,
        }
    }

    fn of(&self, kind: Kind, is_template: bool) -> &Shelf {
        match kind {
            Kind::Tool => &self.tools,
            Kind::Prompt => &self.prompts,
            Kind::Resource if is_template => &self.templates,
            Kind::Resource => &self.resources,
            Kind::Completion => &self.completions,
            Kind::Method => &self.methods,
        }
    }

    fn of_mut(&mut self, kind: Kind, is_template: bool) -> &mut Shelf {
        match kind {
            Kind::Tool => &mut self.tools,
            Kind::Prompt => &mut self.prompts,
            Kind::Resource if is_template => &mut self.templates,
            Kind::Resource => &mut self.resources,
            Kind::Completion => &mut self.completions,
            Kind::Method => &mut self.methods,
        }
    }
}
