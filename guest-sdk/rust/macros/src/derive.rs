//! `#[derive(Row)]` and `#[derive(Params)]`.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::{Error, Fields, Ident, ItemStruct, Type};

use crate::options::{Options, plain};

struct Field<'a> {
    ident: &'a Ident,
    name: String,
    ty: &'a Type,
    options: Options,
}

fn fields<'a>(item: &'a ItemStruct, marker: &str, allowed: &[&str]) -> syn::Result<Vec<Field<'a>>> {
    let Fields::Named(fields) = &item.fields else {
        return Err(Error::new_spanned(&item.ident, "this needs a struct with named fields"));
    };
    let named = fields.named.iter().filter_map(|field| Some((field.ident.as_ref()?, field)));
    named
        .map(|(ident, field)| {
            let options = Options::of_field(&field.attrs, marker, allowed)?;
            Ok(Field { ident, name: options.name_or(plain(ident)), ty: &field.ty, options })
        })
        .collect()
}

pub fn row(item: &ItemStruct) -> syn::Result<TokenStream> {
    let fields = fields(item, "column", &[])?;
    let (ident, generics) = (&item.ident, &item.generics);
    let lifetime = match (generics.lifetimes().next(), generics.params.len()) {
        (None, 0) => quote!('a),
        (Some(parameter), 1) => parameter.lifetime.to_token_stream(),
        _ => return Err(Error::new_spanned(generics, "a row may have one lifetime, and no other generics")),
    };
    let idents: Vec<_> = fields.iter().map(|field| field.ident).collect();
    let (names, types) = (fields.iter().map(|field| &field.name), fields.iter().map(|field| field.ty));
    let (count, places) = (fields.len(), Vec::from_iter(0..fields.len()));
    let (runtime, value) = (quote!(::wasmill::runtime), quote!(::wasmill::Value));
    Ok(quote! {
        impl<#lifetime> #value<#lifetime> for #ident #generics {
            fn data_type() -> #runtime::DataType {
                #runtime::DataType::Struct(Self::fields(""))
            }

            #[inline]
            fn read_present(column: &#lifetime #runtime::Column, row: usize) -> ::wasmill::Result<Self> {
                Self::read_row(&column.children, row)
            }

            #[inline]
            fn write(&self, column: &mut #runtime::Column) {
                self.write_row(&mut column.children);
                column.end_struct();
            }

            fn fields(_: &str) -> ::std::vec::Vec<#runtime::Field> {
                ::std::vec![#(#runtime::Field::new(#names, <#types as #value<#lifetime>>::data_type())),*]
            }

            #[inline(always)]
            fn read_row(columns: &#lifetime [#runtime::Column], row: usize) -> ::wasmill::Result<Self> {
                let columns = &columns[..#count];
                ::wasmill::Result::Ok(Self { #(#idents: #value::read(&columns[#places], row)?),* })
            }

            #[inline(always)]
            fn write_row(&self, columns: &mut [#runtime::Column]) {
                let columns = &mut columns[..#count];
                #(#value::write(&self.#idents, &mut columns[#places]);)*
            }
        }
    })
}

pub fn params(item: &ItemStruct) -> syn::Result<TokenStream> {
    let fields = fields(item, "param", &["default"])?;
    let declared = fields.iter().map(|Field { name, ty, options, .. }| {
        let has_default = options.default.is_some();
        quote!(::wasmill::runtime::declare_param::<#ty>(#name, #has_default))
    });
    let parsed = fields.iter().map(|Field { ident, name, options, .. }| {
        let default = match &options.default {
            Some(value) => quote!(Some(::wasmill::json::json!(#value))),
            None => quote!(None),
        };
        quote!(#ident: ::wasmill::runtime::parse_param(given, #name, #default)?)
    });
    let ident = &item.ident;
    Ok(quote! {
        impl ::wasmill::Params for #ident {
            fn declare() -> ::std::vec::Vec<::wasmill::runtime::Param> {
                ::std::vec![#(#declared),*]
            }

            fn parse(given: &::wasmill::json::Value) -> ::wasmill::Result<Self> {
                ::wasmill::Result::Ok(Self { #(#parsed),* })
            }
        }
    })
}
