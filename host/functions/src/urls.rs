//! URLs as Java's `URI` reads them: parts are cut out as written, and nothing is normalised.

use std::net::{Ipv4Addr, Ipv6Addr};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use wasmill_expr::{
    Value,
    kernel::{Row, ok},
};
use wasmill_model::{Error, Result};

use crate::{
    function::{Function, Type::*, rows, text},
    strings::put,
};

const FORM: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'*').remove(b'_');

pub(crate) const FUNCTIONS: &[Function] = &[
    rows("parse_url try_parse_url", &[Str, Str, Optional, Str], Str, parse_url),
    text("url_encode", &[Str], |r, out| {
        put(out, utf8_percent_encode(r.str(0), FORM).map(|part| if part == "%20" { "+" } else { part }))
    }),
    text("url_decode try_url_decode", &[Str], |r, out| match has_whole_escapes(r.str(0)) {
        true => put(out, [percent_decode_str(&r.str(0).replace('+', " ")).decode_utf8_lossy()]),
        false => Err(Error::data("a `%` lacks its two hex digits; use try_url_decode to get NULL")),
    }),
];

fn has_whole_escapes(text: &str) -> bool {
    text.split('%').skip(1).all(|after| after.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2)
}

#[derive(Default)]
struct Url<'a> {
    scheme: Option<&'a str>,
    authority: Option<&'a str>,
    path: Option<&'a str>,
    query: Option<&'a str>,
    /// The path with the query.
    file: Option<&'a str>,
    fragment: Option<&'a str>,
}

fn cut(text: &str, mark: char) -> (&str, Option<&str>) {
    text.split_once(mark).map_or((text, None), |(before, after)| (before, Some(after)))
}

impl<'a> Url<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let is_illegal = |c: char| c.is_control() || c.is_whitespace() || "\"<>\\^`{|}".contains(c);
        let (mut rest, fragment) = cut(text, '#');
        if text.contains(is_illegal) || !has_whole_escapes(text) || fragment.is_some_and(|f| f.contains('#'))
        {
            return None;
        }
        let mut url = Self { fragment, ..Self::default() };
        if let Some((scheme, after)) = rest.split_once(':').filter(|(scheme, _)| !scheme.contains(['/', '?']))
        {
            let is_scheme = scheme.starts_with(|c: char| c.is_ascii_alphabetic())
                && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c));
            if !is_scheme || after.is_empty() {
                return None;
            }
            (url.scheme, rest) = (Some(scheme), after);
            if !rest.starts_with('/') {
                return Some(url);
            }
        }
        if let Some(after) = rest.strip_prefix("//") {
            let authority;
            (authority, rest) = after.split_at(after.find(['/', '?']).unwrap_or(after.len()));
            url.authority = Some(authority).filter(|authority| !authority.is_empty());
            if after.is_empty() || (authority.contains(['[', ']']) && url.server().is_none()) {
                return None;
            }
        }
        let (path, query) = cut(rest, '?');
        (!path.contains(['[', ']'])).then_some(Self { path: Some(path), query, file: Some(rest), ..url })
    }

    /// The user and the host, if the authority is a well-formed server's.
    fn server(&self) -> Option<(Option<&'a str>, &'a str)> {
        let authority = self.authority?;
        let (user, address) =
            authority.split_once('@').map_or((None, authority), |(user, rest)| (Some(user), rest));
        let (host, port) =
            address.rsplit_once(':').filter(|_| !address.ends_with(']')).unwrap_or((address, ""));
        let is_label = |label: &str| {
            !label.is_empty()
                && label.trim_matches('-') == label
                && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
        };
        let name = host.strip_suffix('.').unwrap_or(host);
        let is_name = name.split('.').all(is_label)
            && name
                .rsplit_once('.')
                .is_none_or(|(_, last)| last.starts_with(|c: char| c.is_ascii_alphabetic()));
        let bracketed = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
        let is_host = is_name
            || host.parse::<Ipv4Addr>().is_ok()
            || bracketed.is_some_and(|a| a.parse::<Ipv6Addr>().is_ok());
        (is_host && port.bytes().all(|digit| digit.is_ascii_digit())).then_some((user, host))
    }
}

fn parse_url(row: Row) -> Result<Value> {
    let url = Url::parse(row.str(0))
        .ok_or_else(|| Error::data("the URL is invalid; use try_parse_url to get NULL"))?;
    ok(match (row.str(1), row.count()) {
        ("QUERY", 3) => url.query.and_then(|query| {
            query.split('&').find_map(|pair| pair.strip_prefix(row.str(2))?.strip_prefix('='))
        }),
        (_, 3) => None,
        ("PROTOCOL", _) => url.scheme,
        ("AUTHORITY", _) => url.authority,
        ("USERINFO", _) => url.server().and_then(|(user, _)| user),
        ("HOST", _) => url.server().map(|(_, host)| host),
        ("PATH", _) => url.path,
        ("QUERY", _) => url.query,
        ("FILE", _) => url.file,
        ("REF", _) => url.fragment,
        _ => None,
    })
}
