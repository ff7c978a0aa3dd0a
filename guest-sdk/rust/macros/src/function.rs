//! The attributes on plain functions. The expansion never names an argument's or the result's type,
//! so lifetimes and `impl Iterator` need no care: the compiler infers them from the call.

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote};
use syn::{Error, FnArg, ItemFn, Pat, ReturnType, Type};

use crate::options::{Options, plain, register};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Scalar,
    Map,
    FlatMap,
    Foreach,
    ForeachBatch,
}

struct Function<'a> {
    item: &'a ItemFn,
    kind: Kind,
    by_columns: bool,
    /// The names of the arguments that are not `params`.
    inputs: Vec<String>,
    /// Where `params` stands among the arguments, and its type.
    params: Option<(usize, &'a Type)>,
}

pub fn expand(kind: Kind, options: TokenStream, item: ItemFn) -> syn::Result<TokenStream> {
    let allowed: &[&str] = match kind {
        Kind::Scalar | Kind::Map => &["columns"],
        Kind::FlatMap => &[],
        Kind::Foreach | Kind::ForeachBatch => &["open", "close"],
    };
    let options = Options::parse(options, allowed)?;
    let function = Function::new(&item, kind, options.columns)?;
    let params = function.params.map_or_else(|| quote!(()), |(_, ty)| ty.to_token_stream());
    let passed = function.params.map(|_| quote!(&self.0));
    let open = options.open.iter().map(|open| {
        quote! {
            fn open(&mut self) -> ::wasmill::Result<bool> {
                #open(#passed)
            }
        }
    });
    let close = options.close.iter().map(|close| {
        quote! {
            fn close(&mut self, __error: Option<&str>) -> ::wasmill::Result<()> {
                #close(__error, #passed)
            }
        }
    });
    let transform = function.transform();
    let handler = quote! {
        struct __Handler(#params);

        impl ::wasmill::runtime::Handler for __Handler {
            fn transform(&mut self, __call: &mut ::wasmill::runtime::Call) -> ::wasmill::Result<()> {
                #transform
            }

            #(#open)*
            #(#close)*
        }

        __Handler(__params)
    };
    let name = options.name_or(plain(&item.sig.ident));
    let registration = register(&name, &item.attrs, &params, &function.signature(), &handler);
    Ok(quote!(#item #registration))
}

impl<'a> Function<'a> {
    fn new(item: &'a ItemFn, kind: Kind, by_columns: bool) -> syn::Result<Self> {
        let mut function = Self { item, kind, by_columns, inputs: Vec::new(), params: None };
        for (place, argument) in item.sig.inputs.iter().enumerate() {
            let FnArg::Typed(argument) = argument else {
                return Err(Error::new_spanned(argument, "this needs a free function, without `self`"));
            };
            let name = match &*argument.pat {
                Pat::Ident(pattern) => plain(&pattern.ident),
                _ => format!("_{place}"),
            };
            match (&*name, &*argument.ty) {
                ("params", _) if kind == Kind::Scalar => {
                    return Err(Error::new_spanned(
                        argument,
                        "SQL gives no params; take an argument instead",
                    ));
                }
                ("params", Type::Reference(params)) => function.params = Some((place, &*params.elem)),
                ("params", _) => return Err(Error::new_spanned(argument, "take `params` by reference")),
                _ => function.inputs.push(name),
            }
        }
        if kind == Kind::ForeachBatch && function.inputs.len() != 1 {
            return Err(Error::new_spanned(&item.sig, "take one `Vec` of rows, and perhaps `params`"));
        }
        Ok(function)
    }

    /// Whether its one argument is the whole row, rather than a column.
    fn takes_row(&self) -> bool {
        self.inputs.len() == 1 && self.kind != Kind::Scalar && !self.by_columns
    }

    /// A call of the author's function, as a `wasmill::Result`.
    fn call(&self, input: impl Fn(usize) -> TokenStream, params: TokenStream) -> TokenStream {
        let mut arguments: Vec<_> = (0..self.inputs.len()).map(input).collect();
        if let Some((place, _)) = self.params {
            arguments.insert(place, params);
        }
        let ident = &self.item.sig.ident;
        let call = quote!(#ident(#(#arguments),*));
        if returns_result(&self.item.sig.output) {
            quote!(#call.map_err(::std::convert::Into::<::wasmill::Error>::into))
        } else {
            quote!(::wasmill::Result::<_>::Ok(#call))
        }
    }

    fn signature(&self) -> TokenStream {
        let kind = format_ident!("{}", format!("{:?}", self.kind));
        let declare = if self.takes_row() { quote!(row) } else { quote!(column) };
        let (names, locals) = (&self.inputs, (0..self.inputs.len()).map(local));
        let input = |index| {
            let local = local(index);
            match self.kind {
                _ if self.by_columns => quote!(&#local),
                Kind::ForeachBatch => quote!(#local),
                _ => quote!({ #local }.remove(0)),
            }
        };
        let call = self.call(input, quote!(::wasmill::runtime::never()));
        let returns = match self.by_columns || self.kind == Kind::FlatMap {
            true => quote!(returns_many),
            false => quote!(returns),
        };
        quote! {
            #[allow(unused_mut)]
            let mut __probe = ::wasmill::runtime::Probe::new(::wasmill::runtime::FunctionKind::#kind);
            #(let #locals = __probe.#declare(#names);)*
            __probe.#returns(|| #call)
        }
    }

    fn transform(&self) -> TokenStream {
        let call = |input: &dyn Fn(usize) -> TokenStream| self.call(input, quote!(&self.0));
        let (places, locals) = (0..self.inputs.len(), Vec::from_iter((0..self.inputs.len()).map(local)));
        if self.by_columns {
            let call = call(&|index| local(index).to_token_stream());
            return quote!(__call.by_columns(|__rows| {
                #(let #locals = &__rows.column(#places)?;)*
                #call
            }));
        }
        let read = |index| match self.takes_row() {
            true => quote!(::wasmill::Value::read_row(__columns, __row)?),
            false => quote!(::wasmill::Value::read(&__columns[#index], __row)?),
        };
        let (method, body) = match self.kind {
            Kind::ForeachBatch => {
                let call = call(&|_| quote!(__rows));
                return quote!(__call.all_rows(|__rows| #call));
            }
            Kind::Scalar => {
                let call = call(&|index| local(index).to_token_stream());
                let body = quote!({
                    #(let Some(#locals) = ::wasmill::runtime::Call::argument(&__columns[#places], __row)? else {
                        return ::wasmill::Result::Ok(None);
                    };)*
                    #call.map(Some)
                });
                (quote!(one_each), body)
            }
            Kind::FlatMap => (quote!(many_each), call(&read)),
            Kind::Map | Kind::Foreach => (quote!(one_each), call(&read)),
        };
        quote!(__call.#method(|__columns, __row| #body))
    }
}

fn local(index: usize) -> syn::Ident {
    format_ident!("__input{index}")
}

fn returns_result(output: &ReturnType) -> bool {
    let ReturnType::Type(_, ty) = output else { return false };
    let Type::Path(ty) = &**ty else { return false };
    ty.path.segments.last().is_some_and(|last| last.ident.to_string().ends_with("Result"))
}
