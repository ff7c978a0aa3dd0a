//! What the macros share: options in attributes, and registering a function.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Attribute, Expr, Ident, Lit, LitStr, Meta, ext::IdentExt, parse::Parser};

#[derive(Default)]
pub struct Options {
    name: Option<LitStr>,
    pub columns: bool,
    pub initial: bool,
    pub open: Option<Expr>,
    pub close: Option<Expr>,
    pub default: Option<Expr>,
}

impl Options {
    /// `name` is always allowed.
    pub fn parse(tokens: TokenStream, allowed: &[&str]) -> syn::Result<Self> {
        let mut options = Self::default();
        let parser = syn::meta::parser(|meta| {
            let word = meta.path.require_ident()?.to_string();
            match &*word {
                "name" => options.name = Some(meta.value()?.parse()?),
                _ if !allowed.contains(&&*word) => {
                    return Err(meta.error(format!(
                        "the options here are: {}",
                        [&["name"], allowed].concat().join(", ")
                    )));
                }
                "columns" => options.columns = true,
                "initial" => options.initial = true,
                "open" => options.open = Some(meta.value()?.parse()?),
                "close" => options.close = Some(meta.value()?.parse()?),
                _ => options.default = Some(meta.value()?.parse()?),
            }
            Ok(())
        });
        parser.parse2(tokens)?;
        Ok(options)
    }

    /// The options in a field's attribute `#[marker(…)]`.
    pub fn of_field(attributes: &[Attribute], marker: &str, allowed: &[&str]) -> syn::Result<Self> {
        match attributes.iter().find(|attribute| attribute.path().is_ident(marker)) {
            Some(attribute) => Self::parse(attribute.meta.require_list()?.tokens.clone(), allowed),
            None => Ok(Self::default()),
        }
    }

    pub fn name_or(&self, own: String) -> String {
        self.name.as_ref().map_or(own, LitStr::value)
    }
}

pub fn plain(ident: &Ident) -> String {
    ident.unraw().to_string()
}

/// `configure` is the body of a function of `__params` and `__signature`.
pub fn register(
    name: &str,
    attributes: &[Attribute],
    params: &TokenStream,
    signature: &TokenStream,
    configure: &TokenStream,
) -> TokenStream {
    let doc = doc(attributes);
    quote! {
        const _: () = {
            static __FUNCTION: ::wasmill::runtime::Function = ::wasmill::runtime::Function {
                name: #name,
                doc: #doc,
                params: <#params as ::wasmill::Params>::declare,
                signature: || { #signature },
                configure: |__given, __signature| {
                    let __params = <#params as ::wasmill::Params>::parse(__given)?;
                    ::wasmill::Result::Ok(::std::boxed::Box::new({ #configure }))
                },
            };

            extern "C" fn __register() {
                __FUNCTION.register();
            }

            // A static constructor, so that the author need not list the functions anywhere.
            #[used]
            #[cfg_attr(target_family = "wasm", unsafe(link_section = ".init_array"))]
            static __CONSTRUCTOR: extern "C" fn() = __register;
        };
    }
}

fn doc(attributes: &[Attribute]) -> String {
    let line = |attribute: &Attribute| match &attribute.meta {
        Meta::NameValue(pair) if pair.path.is_ident("doc") => match &pair.value {
            Expr::Lit(syn::ExprLit { lit: Lit::Str(text), .. }) => Some(text.value().trim().to_owned()),
            _ => None,
        },
        _ => None,
    };
    attributes.iter().filter_map(line).collect::<Vec<_>>().join("\n")
}
