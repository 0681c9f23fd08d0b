//! Parses YAML and JSON into `Node`s, and resolves aliases and merge keys.

use std::{collections::HashMap, sync::Arc};

use granit_parser::{ErrorKind, Event, Options, Parser, ScalarStyle, ScanError, StrInput, Tag};

use super::{
    file::{File, Place},
    findings::Findings,
    limits,
    node::{Entry, Node, Value},
};

pub struct Document {
    pub root: Node,
    /// The place of each key that is repeated within one mapping, with a message about the repeat. The mapping keeps
    /// the last value.
    pub repeats: Vec<(Place, String)>,
}

impl Document {
    /// Reports repeated keys as warnings only, because Ansible allows them.
    pub fn warn_of_repeats(&self, findings: &Findings) {
        self.repeats.iter().for_each(|(place, text)| findings.warn(place, format!("{text}; this later one is used")));
    }
}

/// Parses a file. Parsing stops at the first syntax error, because the text after it has no certain meaning.
pub fn parse(file: &Arc<File>, findings: &Findings) -> Option<Document> {
    let mut options = Options::default();
    options.set_emit_comments(false);
    let parser = Parser::new_from_str_with_options(&file.text, options);
    let mut reader = Reader { file, parser, anchors: HashMap::new(), repeats: Vec::new(), expanded_by_aliases: 0 };
    match reader.document() {
        Ok(root) => Some(Document { root, repeats: reader.repeats }),
        Err((place, text)) => {
            findings.error(&place, text);
            None
        }
    }
}

type Parsed<T> = Result<T, (Place, String)>;

/// A node, with the size and the depth that it has once its aliases are expanded.
#[derive(Clone)]
struct SizedNode {
    node: Node,
    size: usize,
    height: usize,
}

struct Reader<'a> {
    file: &'a Arc<File>,
    parser: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, SizedNode>,
    repeats: Vec<(Place, String)>,
    expanded_by_aliases: usize,
}

impl<'a> Reader<'a> {
    fn next(&mut self) -> Parsed<Option<(Event<'a>, Place)>> {
        match self.parser.next().transpose() {
            Ok(next) => Ok(next.map(|(event, span)| (event, self.file.at(span.start.line())))),
            Err(error) => Err(self.explain_syntax_error(&error)),
        }
    }

    /// Turns a syntax error into a place and a message. The parser rarely names the real cause, such as a pasted tab,
    /// and often stops one line late, so that line and the one before it are searched for known causes.
    fn explain_syntax_error(&self, error: &ScanError) -> (Place, String) {
        let line = error.marker().line().min(self.file.text.lines().count());
        if matches!(error.kind(), ErrorKind::RecursionLimitExceeded) {
            return too_deep(self.file.at(line));
        }
        let known = [line, line.saturating_sub(1)]
            .into_iter()
            .find_map(|line| Some((line, known_cause(self.file.text.lines().nth(line.checked_sub(1)?)?)?.to_owned())));
        let (line, cause) = known.unwrap_or_else(|| (line, error.info()));
        (self.file.at(line), format!("not valid YAML: {cause}"))
    }

    fn document(&mut self) -> Parsed<Node> {
        let mut root = Node { value: Value::Null, place: self.file.whole() };
        while let Some((event, place)) = self.next()? {
            if event.is_node() {
                let node = self.node(event, place, 0)?.node;
                match (root.is_null(), node.is_null()) {
                    (_, true) => {}
                    (true, false) => root.value = node.value,
                    (false, false) => return Err((node.place, "a second YAML document: remove its `---`".into())),
                }
            }
        }
        Ok(root)
    }

    fn node(&mut self, event: Event<'a>, place: Place, depth: usize) -> Parsed<SizedNode> {
        let anchor = event.anchor_id();
        let sized = match event {
            Event::Scalar { value, style, tag, .. } => {
                let node = Node { value: scalar(&value, style, tag.as_deref()), place };
                SizedNode { node, size: 1 + value.len() / 32, height: 0 }
            }
            Event::Alias { anchor_id, .. } => self.alias(anchor_id, place, depth)?,
            _ if depth >= limits::NESTING => return Err(too_deep(place)),
            Event::MappingStart { .. } => self.collection(place, depth, Self::mapping)?,
            _ => self.collection(place, depth, |_, items| Ok(Value::List(items.into())))?,
        };
        if let Some(anchor) = anchor {
            self.anchors.insert(anchor, sized.clone());
        }
        Ok(sized)
    }

    fn alias(&mut self, anchor: usize, place: Place, depth: usize) -> Parsed<SizedNode> {
        let Some(sized) = self.anchors.get(&anchor) else {
            return Err((place, "this alias refers to a value that contains it".into()));
        };
        self.expanded_by_aliases += sized.size;
        if self.expanded_by_aliases > limits::EXPANSION {
            return Err((place, format!("aliases expand to more than the limit of {} values", limits::EXPANSION)));
        }
        if depth + sized.height > limits::NESTING {
            return Err(too_deep(place));
        }
        Ok(sized.clone())
    }

    fn collection(
        &mut self,
        place: Place,
        depth: usize,
        build: fn(&mut Self, Vec<Node>) -> Parsed<Value>,
    ) -> Parsed<SizedNode> {
        let (mut items, mut size, mut height) = (Vec::new(), 1, 1);
        while let Some((event, place)) = self.next()?.filter(|(event, _)| event.is_node()) {
            let item = self.node(event, place, depth + 1)?;
            size += item.size;
            height = height.max(item.height + 1);
            items.push(item.node);
        }
        Ok(SizedNode { node: Node { value: build(self, items)?, place }, size, height })
    }

    /// Builds a mapping from alternating keys and values. As in Ansible, merged keys come first wherever `<<` stands,
    /// and the mapping's own values override them.
    fn mapping(&mut self, items: Vec<Node>) -> Parsed<Value> {
        let (mut merged, mut own) = (Vec::new(), Vec::new());
        for [key, value] in items.as_chunks().0 {
            let node = Node { value: value.value.clone(), place: key.place.clone() };
            match &key.value {
                Value::Plain(key) if **key == *"<<" => {
                    for source in node.items().iter().rev() {
                        let entries = source.entries().map_err(|why| (node.place.clone(), format!("<<: {why}")))?;
                        merged.extend_from_slice(entries);
                    }
                }
                // Between braces, YAML would read a `//` comment as the start of the next line's key.
                Value::Plain(key) if key.starts_with("// ") => {
                    return Err((node.place, "not valid YAML: a comment starts with `#`".into()));
                }
                Value::Plain(key) | Value::Quoted(key) => own.push(Entry { key: Arc::clone(key), node }),
                _ => return Err((node.place, "a key must be a name; put a value with `{{` in quotes".into())),
            }
        }
        let mut entries: Vec<Entry> = Vec::new();
        let mut seen: HashMap<Arc<str>, (usize, bool)> = HashMap::new();
        for (entry, is_own) in merged.into_iter().map(|e| (e, false)).chain(own.into_iter().map(|e| (e, true))) {
            let (index, was_own) = seen.entry(Arc::clone(&entry.key)).or_insert((entries.len(), false));
            let repeated = std::mem::replace(was_own, is_own);
            match entries.get_mut(*index) {
                Some(earlier) => {
                    if repeated {
                        let text = format!("{:?} is already given on line {}", entry.key, earlier.node.place.line);
                        self.repeats.push((entry.node.place.clone(), text));
                    }
                    *earlier = entry;
                }
                None => entries.push(entry),
            }
        }
        Ok(Value::Map(entries.into()))
    }
}

fn known_cause(line: &str) -> Option<&'static str> {
    match line.trim_start_matches(' ') {
        rest if rest.starts_with('\t') => Some("it is indented with a tab: use spaces"),
        rest if rest.starts_with('\u{a0}') || rest.contains(":\u{a0}") => {
            Some("it has a no-break space: use a plain one")
        }
        rest if rest.starts_with("```") => Some("this line is Markdown: remove it"),
        rest if rest.starts_with("//") || rest.starts_with(';') => Some("a comment starts with `#`"),
        _ => None,
    }
}

fn scalar(text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Value {
    match tag.map(Tag::suffix) {
        Some("vault" | "vault-encrypted") => Value::Vaulted,
        Some("unsafe") => Value::Verbatim(text.into()),
        Some("str") => Value::Quoted(text.into()),
        _ if !matches!(style, ScalarStyle::Plain { .. }) => Value::Quoted(text.into()),
        _ if matches!(text, "" | "~" | "null" | "Null" | "NULL") => Value::Null,
        _ => Value::Plain(text.into()),
    }
}

fn too_deep(place: Place) -> (Place, String) {
    (place, format!("values are nested deeper than the limit of {}", limits::NESTING))
}
