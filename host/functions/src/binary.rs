//! Hashes, and bytes as text and back.

use std::borrow::Cow;

use arrow::datatypes::DataType;
use base64::{
    Engine, alphabet,
    engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig},
};
use sha2::{Digest, digest::core_api::BlockSizeUser};
use wasmill_expr::{
    Expr, Op, Value,
    hash::{self, Mix},
    kernel::{Row, ok},
    nested, ops,
};
use wasmill_model::{Error, Result, refuse};

use crate::{
    function::{Function, Type::*, custom, rows},
    site::Site,
};

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &alphabet::STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_allow_trailing_bits(true)
        .with_decode_padding_mode(DecodePaddingMode::Indifferent),
);
/// Spark writes MIME's lines of 76 characters.
const BYTES_IN_A_LINE: usize = 57;

pub(crate) const FUNCTIONS: &[Function] = &[
    custom("hash", &[Any, More], |s| hash_of_all(s, DataType::Int32, hash::murmur3)),
    custom("xxhash64", &[Any, More], |s| hash_of_all(s, DataType::Int64, hash::xxhash64)),
    rows("crc32", &[Bin], Long, |r| ok(crc32fast::hash(r.bytes(0)))),
    rows("md5", &[Bin], Str, digest::<md5::Md5>),
    rows("sha1 sha", &[Bin], Str, digest::<sha1::Sha1>),
    rows("sha2", &[Bin, Int], Str, |r| match r.int(1) {
        224 => digest::<sha2::Sha224>(r),
        0 | 256 => digest::<sha2::Sha256>(r),
        384 => digest::<sha2::Sha384>(r),
        512 => digest::<sha2::Sha512>(r),
        _ => Ok(Value::Null),
    }),
    // The algorithm is settled here, because an error for a row would show the key.
    custom("hmac", &[Bin, Bin, Optional, Str], |s| {
        let site = s.or_default(2, Expr::string("SHA-256"));
        let each: fn(Row) -> Result<Value> = match &*site.constant_text(2)?.to_uppercase().replace('-', "") {
            "MD5" => hmac::<md5::Md5>,
            "SHA1" => hmac::<sha1::Sha1>,
            "SHA224" => hmac::<sha2::Sha224>,
            "SHA256" => hmac::<sha2::Sha256>,
            "SHA384" => hmac::<sha2::Sha384>,
            "SHA512" => hmac::<sha2::Sha512>,
            other => refuse!(
                "hmac has no algorithm `{other}`; give SHA-224, SHA-256, SHA-384, SHA-512, SHA-1 or MD5"
            ),
        };
        site.rows(DataType::Binary, each)
    }),
    custom("hex", &[Any], |s| match s.data_type(0) {
        DataType::Utf8 | DataType::Binary => s.rows(DataType::Utf8, |r| ok(hex::encode_upper(r.bytes(0)))),
        _ => s.coerce(0, Long)?.rows(DataType::Utf8, |r| ok(format!("{:X}", r.int(0)))),
    }),
    rows("unhex", &[Str], Bin, |r| ok(unhex(r.str(0)))),
    rows("base64", &[Bin], Str, |r| {
        ok(r.bytes(0)
            .chunks(BYTES_IN_A_LINE)
            .map(|line| BASE64.encode(line))
            .collect::<Vec<_>>()
            .join("\r\n"))
    }),
    rows("unbase64", &[Str], Bin, |r| {
        unbase64(r.str(0), |c| !c.is_ascii_alphanumeric() && !"+/=".contains(c))
    }),
    custom("to_binary try_to_binary", &[Str, Optional, Str], to_binary),
    custom("encode", &[Str, Str], |s| {
        let charset = s.prepare(1, Charset::parse)?;
        s.rows(DataType::Binary, move |r| ok(charset.get(r)?.encode(r.str(0)).ok_or_else(not_in_charset)?))
    }),
    custom("decode", &[Any, Any, More], decode),
    custom("is_valid_utf8", &[Text], |s| {
        raw(s).rows(DataType::Boolean, |r| ok(str::from_utf8(r.bytes(0)).is_ok()))
    }),
    custom("make_valid_utf8", &[Text], |s| s.into_cast(&DataType::Utf8)),
    custom("validate_utf8 try_validate_utf8", &[Text], |s| {
        raw(s).rows(DataType::Utf8, |r| ok(str::from_utf8(r.bytes(0)).map_err(Error::data)?))
    }),
];

fn hash_of_all(site: Site, data_type: DataType, mix: Mix) -> Result<Expr> {
    if site
        .arguments
        .iter()
        .any(|a| nested::contains(a.data_type(), |inner| matches!(inner, DataType::Map(..))))
    {
        refuse!("{} cannot hash a map, whose order is arbitrary; hash sort_array(map_entries(…))", site.name);
    }
    site.columns(data_type, move |args| {
        args.map_all(&mut |r| {
            ok(r.readers.iter().fold(hash::SEED, |seed, c| hash::value(mix, c, r.index, seed)))
        })
    })
}

fn digest<D: Digest>(row: Row) -> Result<Value> {
    ok(hex::encode(D::digest(row.bytes(0))))
}

/// RFC 2104
fn hmac<D: Digest + BlockSizeUser>(row: Row) -> Result<Value> {
    let mut key = if row.bytes(0).len() > D::block_size() {
        D::digest(row.bytes(0)).to_vec()
    } else {
        row.bytes(0).into()
    };
    key.resize(D::block_size(), 0);
    let keyed = |pad: u8| D::new_with_prefix(key.iter().map(|byte| byte ^ pad).collect::<Vec<_>>());
    ok(keyed(0x5c).chain_update(keyed(0x36).chain_update(row.bytes(1)).finalize()).finalize().to_vec())
}

fn unhex(text: &str) -> Option<Vec<u8>> {
    hex::decode(&*if text.len() % 2 == 1 { Cow::Owned(format!("0{text}")) } else { text.into() }).ok()
}

fn unbase64(text: &str, is_ignored: fn(char) -> bool) -> Result<Value<'static>> {
    let malformed = |_| Error::data("the text is not base64; use try_to_binary(…, 'base64') to get NULL");
    ok(BASE64.decode(text.replace(is_ignored, "")).map_err(malformed)?)
}

fn to_binary(site: Site) -> Result<Expr> {
    let site = site.or_default(1, Expr::string("hex"));
    let Value::Str(format) = site.constant(1)? else { return Ok(Expr::null(&DataType::Binary)) };
    let each: fn(Row) -> Result<Value> = match &*format.to_lowercase() {
        "hex" => |r| {
            ok(unhex(r.str(0))
                .ok_or_else(|| Error::data("the text is not hex; use try_to_binary to get NULL"))?)
        },
        "base64" => |r| unbase64(r.str(0), char::is_whitespace),
        "utf-8" | "utf8" => |r| ok(r.bytes(0)),
        _ if site.lenient => return Ok(Expr::null(&DataType::Binary)),
        other => refuse!("to_binary has no format `{other}`; give hex, base64 or utf-8"),
    };
    site.rows(DataType::Binary, each)
}

/// A cast to STRING mends bad UTF-8, so those who ask about it get the bytes from before the cast.
fn raw(mut site: Site) -> Site {
    if let Some(bytes) = site.arguments[0].as_cast().filter(|input| *input.data_type() == DataType::Binary) {
        site.arguments[0] = bytes.clone();
    }
    site
}

/// With two arguments, reads bytes in a charset. With more, picks the result that follows a match.
fn decode(site: Site) -> Result<Expr> {
    if site.arguments.len() == 2 {
        let site = site.coerce(0, Bin)?.coerce(1, Str)?;
        let charset = site.prepare(1, Charset::parse)?;
        return site.rows(DataType::Utf8, move |r| {
            ok(charset.get(r)?.decode(r.bytes(0)).ok_or_else(not_in_charset)?)
        });
    }
    let (pairs, otherwise) = site.arguments[1..].as_chunks::<2>();
    let branch = |[wanted, result]: &[Expr; 2]| {
        Ok((ops::binary(Op::NullSafeEq, site.argument(0), wanted.clone(), site.zone)?, result.clone()))
    };
    ops::case(pairs.iter().map(branch).collect::<Result<_>>()?, otherwise.first().cloned(), site.zone)
}

fn not_in_charset() -> Error {
    Error::data("the value is not valid in that charset; name another")
}

#[derive(Clone, Copy, PartialEq)]
enum Charset {
    /// The characters up to a code, a byte each.
    Narrow(u8),
    Utf8,
    /// Big-endian unless a byte order mark says otherwise.
    Utf16,
    Utf16Be,
    Utf16Le,
    Utf32,
}

impl Charset {
    fn parse(name: &str) -> Result<Self> {
        Ok(match &*name.to_uppercase() {
            "US-ASCII" => Self::Narrow(0x7f),
            "ISO-8859-1" => Self::Narrow(0xff),
            "UTF-8" => Self::Utf8,
            "UTF-16" => Self::Utf16,
            "UTF-16BE" => Self::Utf16Be,
            "UTF-16LE" => Self::Utf16Le,
            "UTF-32" => Self::Utf32,
            _ => refuse!(
                "unknown charset `{name}`; give US-ASCII, ISO-8859-1, UTF-8, UTF-16, UTF-16BE, UTF-16LE or UTF-32"
            ),
        })
    }

    fn encode(self, text: &str) -> Option<Vec<u8>> {
        let mark = (self == Self::Utf16 && !text.is_empty()).then_some(0xfeff);
        Some(match self {
            Self::Narrow(last) => {
                return text.chars().map(|c| u8::try_from(c).ok().filter(|b| *b <= last)).collect();
            }
            Self::Utf8 => text.into(),
            Self::Utf16 | Self::Utf16Be => {
                mark.into_iter().chain(text.encode_utf16()).flat_map(u16::to_be_bytes).collect()
            }
            Self::Utf16Le => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            Self::Utf32 => text.chars().flat_map(|c| u32::from(c).to_be_bytes()).collect(),
        })
    }

    fn decode(self, bytes: &[u8]) -> Option<String> {
        match (self, bytes) {
            (Self::Narrow(last), _) => {
                bytes.iter().map(|byte| (*byte <= last).then_some(char::from(*byte))).collect()
            }
            (Self::Utf8, _) => String::from_utf8(bytes.into()).ok(),
            (Self::Utf16, [0xff, 0xfe, rest @ ..]) => Self::Utf16Le.decode(rest),
            (Self::Utf16, [0xfe, 0xff, rest @ ..]) => Self::Utf16Be.decode(rest),
            (Self::Utf32, _) => match bytes.as_chunks() {
                (codes, []) => codes.iter().map(|code| char::from_u32(u32::from_be_bytes(*code))).collect(),
                _ => None,
            },
            _ => {
                let unit = if self == Self::Utf16Le { u16::from_le_bytes } else { u16::from_be_bytes };
                let (pairs, []) = bytes.as_chunks() else { return None };
                char::decode_utf16(pairs.iter().copied().map(unit)).map(Result::ok).collect()
            }
        }
    }
}
