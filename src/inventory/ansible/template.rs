//! Renders the Jinja templates in a variable. Other variables are looked up only when a template uses them.

use std::{
    fmt,
    sync::{Arc, LazyLock, Mutex, MutexGuard},
};

use minijinja::{Environment, Error, ErrorKind, UndefinedBehavior, Value as Jinja, filters, tests, value::Object};

use super::scope::Scope;
use crate::{
    inventory::{
        limits,
        node::{Node, Value},
        values,
    },
    mutex::locked,
};

/// The limits on the length of a rendered value and on the templates evaluated for it. No real value comes near them,
/// and together they stop a template that keeps doubling itself.
const MAX_BYTES: usize = 16 << 10;
const MAX_TEMPLATES: usize = 256;

/// The reason why a variable's value cannot be rendered.
#[derive(Debug, Clone)]
pub enum RenderError {
    Vaulted,
    Undefined(String),
    Unusable(String),
}

impl fmt::Display for RenderError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Vaulted => f.write_str("it comes from a vault, which quorate cannot read: write the value itself"),
            Self::Undefined(name) => {
                write!(f, "it needs `{name}`, which the inventory does not define: write the value itself")
            }
            Self::Unusable(why) => f.write_str(why),
        }
    }
}

/// Renders a single value to text. A null value becomes the empty string.
pub fn render(scope: &Scope, node: &Node) -> Result<String, RenderError> {
    match &node.value {
        Value::Null => Ok(String::new()),
        Value::Vaulted => Err(RenderError::Vaulted),
        Value::Plain(text) | Value::Quoted(text) if is_template(text) => {
            let context = Context { scope: scope.clone(), state: Arc::default() };
            let value = context.template(text);
            let state = context.state();
            match &state.failure {
                Some(failure) => Err(failure.clone()),
                None if value.is_undefined() && scope.has_vault() => Err(RenderError::Vaulted),
                None if value.is_undefined() => Err(RenderError::Undefined(state.missing.clone())),
                None if value.is_none() => Ok(String::new()),
                None if value.as_object().is_some() => Err(RenderError::Unusable("expected a single value".into())),
                None => Ok(value.to_string()),
            }
        }
        _ => node.text().map(String::from).map_err(RenderError::Unusable),
    }
}

fn is_template(text: &str) -> bool {
    text.contains("{{") || text.contains("{%")
}

/// The state of rendering one value. A lookup in minijinja cannot return an error, so it records the error here.
#[derive(Debug, Default)]
struct RenderState {
    depth: usize,
    templates: usize,
    /// The last name that was not found. A missing name is not yet a failure, because a `default` filter may follow.
    missing: String,
    failure: Option<RenderError>,
}

/// A host's variables, as a template sees them.
#[derive(Debug, Clone)]
struct Context {
    scope: Scope,
    state: Arc<Mutex<RenderState>>,
}

impl Context {
    fn state(&self) -> MutexGuard<'_, RenderState> {
        locked(&self.state)
    }

    fn fail(&self, failure: RenderError) -> Jinja {
        self.state().failure.get_or_insert(failure);
        Jinja::UNDEFINED
    }

    fn refuse(&self, why: impl fmt::Display) -> Jinja {
        self.fail(RenderError::Unusable(format!("cannot work out its template ({why}): write the value itself")))
    }

    fn value(&self, node: &Node) -> Jinja {
        match &node.value {
            Value::Null => Jinja::from(()),
            Value::Vaulted => self.fail(RenderError::Vaulted),
            Value::Plain(text) | Value::Quoted(text) if is_template(text) => self.template(text),
            Value::Plain(text) => match (values::boolean(text), text.parse::<i64>()) {
                (Ok(flag), _) => flag.into(),
                (_, Ok(number)) if number.to_string() == **text => number.into(),
                _ => Arc::clone(text).into(),
            },
            Value::Quoted(text) | Value::Verbatim(text) => Arc::clone(text).into(),
            Value::List(items) => items.iter().map(|item| self.value(item)).collect::<Vec<_>>().into(),
            Value::Map(_) => Jinja::from_object(LazyMap(self.clone(), MapKind::Map(node.clone()))),
        }
    }

    fn template(&self, source: &str) -> Jinja {
        let within_limits = {
            let mut state = self.state();
            state.depth += 1;
            state.templates += 1;
            state.failure.is_none() && state.depth <= limits::NESTING && state.templates <= MAX_TEMPLATES
        };
        let value = match evaluate(source, Jinja::from_object(LazyMap(self.clone(), MapKind::Variables)), within_limits)
        {
            Ok(value) if value.as_str().is_some_and(|text| text.len() > MAX_BYTES) => self.refuse("it grows too long"),
            Ok(value) => value,
            Err(error) if error.kind() == ErrorKind::UndefinedError => Jinja::UNDEFINED,
            Err(error) => self.refuse(error.detail().map_or_else(|| error.kind().to_string(), String::from)),
        };
        self.state().depth -= 1;
        value
    }

    fn variable(&self, name: &str) -> Option<Jinja> {
        let (scope, inventory) = (&self.scope, &self.scope.inventory);
        let host = Some(&*scope.host().name).filter(|name| !name.is_empty());
        match name {
            "inventory_hostname" => host.map(Jinja::from),
            "inventory_hostname_short" => host?.split('.').next().map(Jinja::from),
            "inventory_dir" => Some(inventory.folder.to_string_lossy().into()),
            "group_names" => Some(scope.group_names().skip(1).map(Jinja::from).collect::<Vec<_>>().into()),
            "groups" => Some(Jinja::from_object(LazyMap(self.clone(), MapKind::Groups))),
            "hostvars" => Some(Jinja::from_object(LazyMap(self.clone(), MapKind::Hosts))),
            "ansible_host" | "ansible_ssh_host" => {
                let node = [name, "ansible_ssh_host", "ansible_host"].into_iter().find_map(|name| scope.node(name));
                node.map(|node| self.value(node)).or_else(|| host.map(Jinja::from))
            }
            _ => scope.node(name).map(|node| self.value(node)),
        }
    }

    fn group(&self, name: &str) -> Option<Jinja> {
        let inventory = &self.scope.inventory;
        let (groups, id) = (&inventory.groups, inventory.groups.group_id(name)?);
        let names =
            || groups.members(id).iter().map(|&host| Jinja::from(&*groups.hosts[host].name)).collect::<Vec<_>>();
        Some(inventory.member_lists[id].get_or_init(|| names().into()).clone())
    }
}

/// A mapping whose values are rendered on demand, so that a value that no template uses can never cause an error.
struct LazyMap(Context, MapKind);

enum MapKind {
    Variables,
    Groups,
    Hosts,
    Map(Node),
}

impl Object for LazyMap {
    fn get_value(self: &Arc<Self>, key: &Jinja) -> Option<Jinja> {
        let (Self(context, kind), name) = (&**self, key.to_string());
        let value = match kind {
            MapKind::Variables => context.variable(&name),
            MapKind::Groups => context.group(&name),
            MapKind::Hosts => (context.scope.inventory.scope(&name))
                .map(|scope| Jinja::from_object(Self(Context { scope, ..context.clone() }, MapKind::Variables))),
            MapKind::Map(node) => node.get(&name).map(|node| context.value(node)),
        };
        if value.is_none() && !key.is_undefined() && name != "lookup" {
            context.state().missing = name;
        }
        value
    }

    fn is_true(self: &Arc<Self>) -> bool {
        !matches!(&self.1, MapKind::Map(node) if node.entries().is_ok_and(<[_]>::is_empty))
    }
}

/// Shows no values, because any value may be a password.
impl fmt::Debug for LazyMap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("{…}")
    }
}

fn invalid(why: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidOperation, why.into())
}

fn evaluate(source: &str, variables: Jinja, within_limits: bool) -> Result<Jinja, Error> {
    if !within_limits {
        return Err(invalid("its variables refer to themselves, or to too many others"));
    }
    if source.len() > 2 << 10 {
        return Err(invalid("it is too long"));
    }
    // Only conditionals are allowed, because a loop could run for ever.
    let is_branch = |block: &str| {
        let word = block.trim_start_matches(['-', '+', ' ']).split(|c: char| !c.is_ascii_alphabetic()).next();
        matches!(word, Some("if" | "elif" | "else" | "endif" | "raw" | "endraw"))
    };
    if !source.split("{%").skip(1).all(is_branch) {
        return Err(invalid("of Jinja's statements, only `if` is supported"));
    }
    // A template that is a single expression keeps its type, so that another template can index the result.
    let lone = source.strip_prefix("{{").and_then(|rest| rest.strip_suffix("}}"));
    match lone.filter(|inner| !inner.contains("}}") && !inner.starts_with('-') && !inner.ends_with('-')) {
        Some(expression) => JINJA.compile_expression(expression)?.eval(variables),
        None => JINJA.render_str(source, variables).map(Jinja::from),
    }
}

static JINJA: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut jinja = Environment::empty();
    jinja.set_undefined_behavior(UndefinedBehavior::Strict);
    // In debug mode, an error would render every variable in scope.
    jinja.set_debug(false);
    jinja.add_test("defined", tests::is_defined);
    jinja.add_test("undefined", tests::is_undefined);
    jinja.add_test("none", tests::is_none);
    jinja.add_filter("default", filters::default);
    jinja.add_filter("d", filters::default);
    jinja.add_filter("first", filters::first);
    jinja.add_filter("last", filters::last);
    jinja.add_filter("length", filters::length);
    jinja.add_filter("int", filters::int);
    jinja.add_filter("string", filters::string);
    jinja.add_filter("lower", filters::lower);
    jinja.add_filter("upper", filters::upper);
    jinja.add_filter("trim", filters::trim);
    jinja.add_filter("split", filters::split);
    jinja.add_filter("join", filters::join);
    jinja.add_filter("bool", |text: String| text == "1" || values::boolean(&text) == Ok(true));
    jinja.add_filter("replace", |text: String, from: String, to: String| match text.len().max(to.len()) {
        ..=MAX_BYTES => Ok(text.replace(&from, &to)),
        _ => Err(invalid("it grows too long")),
    });
    jinja.add_function("lookup", |plugin: String, name: String| match plugin.as_str() {
        "env" | "ansible.builtin.env" => Ok(std::env::var(name).unwrap_or_default()),
        _ => Err(invalid("of Ansible's lookups, only `env` is supported")),
    });
    jinja.set_unknown_method_callback(|state, value, method, arguments| match (method, arguments) {
        ("index", [item]) => value
            .try_iter()?
            .position(|other| other == *item)
            .map(Jinja::from)
            .ok_or_else(|| invalid("not in the list")),
        ("split" | "replace" | "lower" | "upper", _) => {
            state.apply_filter(method, &[std::slice::from_ref(value), arguments].concat())
        }
        _ => Err(ErrorKind::UnknownMethod.into()),
    });
    jinja
});
