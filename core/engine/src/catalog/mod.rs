//! What a server offers, in the order of registration. It can change while serving.

mod definition;
mod given;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use indexmap::IndexMap;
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
    entries: IndexMap<String, Arc<Definition>>,
    /// Counts removals, the only change that moves entries and so the only one that spoils a cursor.
    removals: u64,
}

/// Part of a list, and the state of the list that it was taken from.
pub(crate) struct Page {
    pub entries: Vec<Arc<Definition>>,
    pub next: Option<usize>,
    pub edition: u64,
}

impl Catalog {
    /// Adds a definition. If `replace`, it takes the place of one with the same key.
    pub fn add(&self, definition: Definition, replace: bool) -> Result<(), SetupError> {
        let definition = Arc::new(definition);
        let (kind, key) = (definition.target.kind, &definition.target.key);
        let mut shelves = self.shelves.write();
        let shelf = shelves.of_mut(kind, definition.template.is_some());
        if !replace && shelf.entries.contains_key(key) {
            return Err(SetupError::definition(format!("{} {key:?} is already registered", kind.name())));
        }
        self.offers_tasks.fetch_or(definition.target.task.is_some(), Ordering::SeqCst);
        self.has_tests.fetch_or(definition.visible.is_some(), Ordering::SeqCst);

        let replaced = shelf.entries.insert(key.clone(), definition.clone());
        // A handler's captures are the host's, and may do anything when they are dropped.
        drop(shelves);
        drop(replaced);
        Ok(())
    }

    /// Removes a definition, and the completions that were registered for it. Tells whether there was one.
    pub fn remove(&self, kind: Kind, key: &str) -> bool {
        let mut shelves = self.shelves.write();
        let is_template = shelves.templates.entries.contains_key(key);
        let shelf = shelves.of_mut(kind, is_template);
        let Some(removed) = shelf.entries.shift_remove(key) else { return false };
        shelf.removals += 1;
        let any_argument = completion_key(Some((kind, key)), None);
        let owner = any_argument.trim_end_matches('*');
        let completions: Vec<_> =
            shelves.completions.entries.extract_if(.., |key, _| key.starts_with(owner)).collect();
        drop(shelves);
        drop((removed, completions));
        true
    }

    /// A tool, a prompt, a method, or a resource or template by the very text that it is registered under.
    pub fn get(&self, kind: Kind, key: &str) -> Option<Arc<Definition>> {
        let shelves = self.shelves.read();
        let find = |is_template| shelves.of(kind, is_template).entries.get(key).cloned();
        let found = find(false).or_else(|| find(true));
        drop(shelves);
        found.or_else(|| self.unlisted.get().filter(|_| kind == Kind::Method)?(kind, key))
    }

    /// The resource with this URI, or else the first template that it fits.
    pub fn resolve(&self, uri: &str) -> Option<(Arc<Definition>, Match)> {
        let shelves = self.shelves.read();
        if let Some(resource) = shelves.resources.entries.get(uri) {
            return Some((resource.clone(), Match::Variables("{}".into())));
        }
        let found = shelves.templates.entries.values().find_map(|entry| {
            let found = entry.template.as_ref()?.apply(uri, entry.allow_traversal);
            (found != Match::No).then(|| (entry.clone(), found))
        });
        drop(shelves);
        found.or_else(|| Some((self.unlisted.get()?(Kind::Resource, uri)?, Match::Variables("{}".into()))))
    }

    /// The closest completion for an argument of a prompt or template.
    pub fn completion(&self, owner: (Kind, &str), argument: &str) -> Option<Arc<Definition>> {
        let shelves = self.shelves.read();
        [(Some(owner), Some(argument)), (Some(owner), None), (None, None)].into_iter().find_map(
            |(owner, argument)| shelves.completions.entries.get(&completion_key(owner, argument)).cloned(),
        )
    }

    /// Whether any tool has been able to be a task.
    pub fn offers_tasks(&self) -> bool {
        self.offers_tasks.load(Ordering::SeqCst)
    }

    pub fn has_any(&self, kind: Kind) -> bool {
        let shelves = self.shelves.read();
        [false, true].into_iter().any(|is_template| !shelves.of(kind, is_template).entries.is_empty())
    }

    /// The entries that have a `visible` test, and are `wanted` otherwise.
    pub fn tested(&self, list: List, wanted: impl Fn(&Definition) -> bool) -> Vec<Arc<Definition>> {
        if !self.has_tests.load(Ordering::SeqCst) {
            return Vec::new();
        }
        let shelves = self.shelves.read();
        shelves
            .listed(list)
            .entries
            .values()
            .filter(|entry| entry.visible.is_some() && wanted(entry))
            .cloned()
            .collect()
    }

    /// Up to `size` entries that are `wanted`, from the position that `start` gives for the list's edition.
    pub fn page(
        &self,
        list: List,
        size: usize,
        start: impl FnOnce(u64) -> Option<usize>,
        wanted: impl Fn(&Definition) -> bool,
    ) -> Option<Page> {
        let shelves = self.shelves.read();
        let shelf = shelves.listed(list);
        let start = start(shelf.removals)?;
        let mut rest =
            (start..).zip(shelf.entries.get_range(start..)?.values()).filter(|(_, entry)| wanted(entry));
        let entries = rest.by_ref().take(size).map(|(_, entry)| entry.clone()).collect();
        Some(Page { entries, next: rest.next().map(|(position, _)| position), edition: shelf.removals })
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
