//! The URL of a download. Its login and its query may be secrets, so they are never shown.

use std::fmt;

use base64::{Engine, engine::general_purpose::STANDARD};
use percent_encoding::percent_decode_str;
use url::Host;

/// An HTTP or HTTPS URL. It displays without its login and its query.
///
/// The text is kept as the user wrote it, not as the `url` crate normalises it. The text is the key of a cached
/// download, and the signature in a signed URL may cover its exact spelling.
#[derive(Clone)]
pub struct Url {
    /// The scheme, host, port and path, without a trailing slash.
    public: String,
    /// The query with its leading `?`, or the empty string.
    query: String,
    /// The value of the `Authorization` header, if the URL has a login.
    pub(super) authorization: Option<String>,
    pub(super) is_https: bool,
    pub(super) is_loopback: bool,
}

impl Url {
    /// Returns `None` for an invalid URL. The caller must not quote such a text, because it is unclear where a password
    /// in it ends.
    pub fn parse(text: &str) -> Option<Self> {
        // The `url` crate reads a backslash as a slash, but a login such as `CORP\ops` may hold one.
        let parsed = url::Url::parse(&text.replace('\\', "%5C")).ok()?;
        let (scheme, rest) = text.split_once("://")?;
        let (login, rest) = rest.rsplit_once('@').unwrap_or(("", rest));
        let (location, query) = rest.split_at(rest.find('?').unwrap_or(rest.len()));
        // An `@` after the host suggests that a password holds one of these characters. What was parsed as the host
        // would then be a part of the login.
        if login.contains(['/', '?', '#']) || location.contains('#') {
            return None;
        }
        let url = Self {
            public: format!("{scheme}://{}", location.trim_end_matches('/')),
            query: query.to_owned(),
            authorization: (!login.is_empty()).then(|| basic_authorization(&parsed)),
            is_https: parsed.scheme() == "https",
            is_loopback: match parsed.host()? {
                Host::Domain(name) => name == "localhost",
                Host::Ipv4(ip) => ip.is_loopback(),
                Host::Ipv6(ip) => ip.is_loopback(),
            },
        };
        // The HTTP client is given the text as written, and is stricter than the `url` crate.
        url.without_login().parse::<ureq::http::Uri>().is_ok().then_some(url)
    }

    pub fn file_name(&self) -> &str {
        self.public.rsplit('/').next().unwrap_or_default()
    }

    /// Returns the URL of `path` below this one, with the same login and query.
    pub fn join(&self, path: &str) -> Self {
        Self { public: format!("{}/{path}", self.public), ..self.clone() }
    }

    /// Returns the URL of the file `name` in the same folder, with the same login and query.
    pub fn sibling(&self, name: &str) -> Self {
        let folder = self.public.strip_suffix(self.file_name()).unwrap_or_default();
        Self { public: format!("{folder}{name}"), ..self.clone() }
    }

    /// Returns the config with which curl requests this URL. It holds the login, so it must not be an argument.
    pub fn curl_config(&self) -> String {
        let header = self.authorization.iter().map(|value| ("header", format!("Authorization: {value}")));
        let redirects = if self.is_https { "=https" } else { "=http,https" };
        let options = [("url", self.without_login()), ("proto-redir", redirects.into())].into_iter().chain(header);
        options
            .map(|(name, value)| format!("{name} = \"{}\"\n", value.replace('\\', "\\\\").replace('"', "\\\"")))
            .collect()
    }

    /// Returns the URL with its query, for a request or a cache key. The result must not be shown.
    pub(super) fn without_login(&self) -> String {
        format!("{}{}", self.public, self.query)
    }
}

fn basic_authorization(url: &url::Url) -> String {
    let login = format!("{}:{}", url.username(), url.password().unwrap_or_default());
    format!("Basic {}", STANDARD.encode(percent_decode_str(&login).collect::<Vec<u8>>()))
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.public)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_keeps_its_spelling_and_hides_its_login_and_query() {
        let url = Url::parse("https://ops:hush@Mirror.Example:443/a/../b/?token=1").unwrap();
        assert_eq!(url.to_string(), "https://Mirror.Example:443/a/../b");
        assert_eq!(url.join("c").without_login(), "https://Mirror.Example:443/a/../b/c?token=1");
        assert_eq!(Url::parse("http://[::1]:8080").unwrap().to_string(), "http://[::1]:8080");
    }

    #[test]
    fn a_login_is_sent_as_it_was_meant() {
        for (written, sent) in [("ops", "ops:"), (r"CORP\ops:a@b:c", r"CORP\ops:a@b:c"), ("ops:%2F%é", "ops:/%é")] {
            let url = Url::parse(&format!("https://{written}@mirror/a")).unwrap();
            assert_eq!(url.authorization, Some(format!("Basic {}", STANDARD.encode(sent))));
        }
    }

    #[test]
    fn an_ambiguous_or_malformed_url_is_refused() {
        for rest in ["a:1/b@c", "a:1?b@c", "a:1#b@c", "a/b@c/../d", "a:b", "a:99999", "/a", "", "a/b#c", "a/b c"] {
            assert!(Url::parse(&format!("https://{rest}")).is_none(), "{rest}");
        }
    }
}
