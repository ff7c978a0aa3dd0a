//! The attribute on a stateful function's struct.

use proc_macro2::{TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::{Error, ItemStruct};

use crate::options::{Options, plain, register};

pub fn expand(options: TokenStream, mut item: ItemStruct) -> syn::Result<TokenStream> {
    let options = Options::parse(options, &["initial"])?;
    let runtime = quote!(::wasmill::runtime);
    let (mut params, mut idents) = (None, Vec::new());
    // The variables as they are declared before there are params, and after.
    let (mut described, mut configured) = (Vec::new(), Vec::new());
    for field in &mut item.fields {
        let ident =
            field.ident.clone().ok_or_else(|| Error::new_spanned(&field, "give this field a name"))?;
        if ident == "params" {
            // They may serve only a TTL.
            field.attrs.push(syn::parse_quote!(#[allow(dead_code)]));
            params = Some(field.ty.to_token_stream());
            continue;
        }
        let ttl = match field.attrs.iter().position(|attribute| attribute.path().is_ident("ttl")) {
            Some(place) => field.attrs.remove(place).meta.require_list()?.tokens.clone(),
            None => quote!(None),
        };
        let (name, ty) = (plain(&ident), &field.ty);
        let declare = |ttl| quote!(#runtime::variable::<#ty>(#name, ::std::convert::Into::into(#ttl)));
        described.push(declare(if uses_params(ttl.clone()) { quote!(None) } else { ttl.clone() }));
        configured.push(declare(ttl));
        idents.push(ident);
    }

    let function = &item.ident;
    let (initial_fields, initial) = match options.initial {
        true => (
            quote!(Some(<<Self as ::wasmill::InitialState>::Row as ::wasmill::Value>::fields("value"))),
            quote!(#runtime::on_initial(self, __turn)),
        ),
        false => (quote!(None), quote!(Err(::wasmill::Error::new("this function takes no initial state")))),
    };
    let (count, numbers) = (idents.len() as u32, 0..idents.len() as u32);
    let params_field = params.as_ref().map(|_| quote!(params: __params,));
    let configure = quote! {
        #[allow(unused_variables)]
        let params = &__params;
        __signature.state = ::std::vec![#(#configured),*];
        #runtime::KeyedHandler::new(#function { #params_field #(#idents: #runtime::Variable::new(#numbers)),* }, #count)
    };
    let signature = quote!(#runtime::keyed_signature::<#function>(::std::vec![#(#described),*]));
    let name = options.name_or(snake_case(&plain(function)));
    let registration =
        register(&name, &item.attrs, &params.unwrap_or_else(|| quote!(())), &signature, &configure);
    Ok(quote! {
        #item

        impl #runtime::Keyed for #function {
            fn initial_fields() -> Option<::std::vec::Vec<#runtime::Field>> {
                #initial_fields
            }

            fn initial(&mut self, __turn: #runtime::Turn<'_>) -> ::wasmill::Result<()> {
                #initial
            }

            #[inline]
            #[allow(unused_mut)]
            fn each_variable(&mut self, mut __visit: impl FnMut(&mut dyn #runtime::Variable)) {
                #(__visit(&mut self.#idents);)*
            }
        }

        #registration
    })
}

fn uses_params(tokens: TokenStream) -> bool {
    tokens.into_iter().any(|token| match token {
        TokenTree::Ident(ident) => ident == "params",
        TokenTree::Group(group) => uses_params(group.stream()),
        _ => false,
    })
}

fn snake_case(name: &str) -> String {
    let (mut snake, mut in_word) = (String::new(), false);
    for letter in name.chars() {
        if letter.is_uppercase() && in_word {
            snake.push('_');
        }
        in_word = letter.is_lowercase() || letter.is_numeric();
        snake.extend(letter.to_lowercase());
    }
    snake
}
