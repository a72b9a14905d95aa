//! Checks the rules for imports that `docs/explanations/architecture.md` states, by parsing the source.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use syn::visit::{self, Visit};

/// Each module may use only the modules after it.
const LAYERS: [&str; 14] = [
    "simulator",
    "fuzz",
    "cli",
    "console",
    "api",
    "ops",
    "engine",
    "intake",
    "config",
    "sources",
    "providers",
    "ledger",
    "formats",
    "model",
];

/// A path below the crate's root, such as `["model", "record"]`.
type ItemPath = Vec<String>;
/// For each file, the other files whose items it uses.
type Imports = BTreeMap<ItemPath, BTreeSet<ItemPath>>;

#[test]
fn each_module_uses_only_the_layers_below_it() {
    let layer = |file: &ItemPath| {
        let position = LAYERS.iter().position(|layer| *layer == file[0]);
        position.unwrap_or_else(|| panic!("add `{}` to LAYERS and to the architecture", file[0]))
    };
    let mut upward = Vec::new();
    for (file, used) in imports().iter().filter(|(file, _)| !file.is_empty()) {
        for other in used.iter().filter(|other| layer(other) < layer(file)) {
            upward.push(format!("{} uses {}", file.join("::"), other.join("::")));
        }
    }
    assert!(upward.is_empty(), "{upward:#?}");
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let imports = imports();
    let mut circles = Vec::new();
    for (file, used) in &imports {
        for other in used.iter().filter(|other| reaches(&imports, other, file)) {
            circles.push(format!("{} uses {}", file.join("::"), other.join("::")));
        }
    }
    assert!(circles.is_empty(), "each of these is part of a circle: {circles:#?}");
}

fn reaches(imports: &Imports, from: &ItemPath, to: &ItemPath) -> bool {
    let mut seen = BTreeSet::from([from]);
    let mut unvisited = vec![from];
    while let Some(file) = unvisited.pop() {
        unvisited.extend(imports[file].iter().filter(|other| seen.insert(other)));
    }
    seen.contains(to)
}

fn imports() -> Imports {
    let mut files = BTreeMap::new();
    read_folder(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), &[], &mut files);
    let mut imports = Imports::new();
    for (module, file) in &files {
        let used = file.paths.iter().filter_map(|path| defining_file(&files, module, path));
        imports.insert(module.clone(), used.filter(|other| other != module).collect());
    }
    let cli = ["cli".to_owned()];
    assert!(!imports[&cli[..]].is_empty(), "the source was not understood");
    imports
}

fn read_folder(folder: &Path, module: &[String], files: &mut BTreeMap<ItemPath, SourceFile>) {
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_stem().unwrap().to_str().unwrap();
        let mut module = module.to_vec();
        if !matches!(name, "mod" | "lib") {
            module.push(name.to_owned());
        }
        if matches!(name, "tests" | "main") {
            continue;
        }
        if path.is_dir() {
            read_folder(&path, &module, files);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let mut file = SourceFile::default();
            file.visit_file(&syn::parse_file(&fs::read_to_string(&path).unwrap()).unwrap());
            files.insert(module, file);
        }
    }
}

/// Follows `path` from `module`, through any re-exports, to the file that defines the item.
/// Returns `None` if the path names a whole module.
fn defining_file(
    files: &BTreeMap<ItemPath, SourceFile>,
    module: &[String],
    path: &[String],
) -> Option<ItemPath> {
    let (first, rest) = path.split_first()?;
    let child = [module, std::slice::from_ref(first)].concat();
    match first.as_str() {
        "crate" => defining_file(files, &[], rest),
        "self" => defining_file(files, module, rest),
        "super" => defining_file(files, &module[..module.len() - 1], rest),
        // A function may share its name with a module, and only a module can be followed by `::`.
        _ if files.contains_key(&child) && !rest.is_empty() => defining_file(files, &child, rest),
        _ => match files[module].imported.get(first) {
            Some(source) if source[0] != *first => {
                defining_file(files, module, &[source, rest].concat())
            }
            Some(source) if source.len() > 1 && files.contains_key(&child) => {
                defining_file(files, &child, &source[1..])
            }
            None if !files.contains_key(&child) => Some(module.to_vec()),
            _ => None,
        },
    }
}

#[derive(Default)]
struct SourceFile {
    /// The path that each `use` gives a name to.
    imported: BTreeMap<String, ItemPath>,
    /// Every path in the code or in a private `use`. A re-export is not counted as a use.
    paths: Vec<ItemPath>,
}

impl<'ast> Visit<'ast> for SourceFile {
    fn visit_item_use(&mut self, item: &'ast syn::ItemUse) {
        for (name, path) in flatten(&item.tree, &[]) {
            if matches!(item.vis, syn::Visibility::Inherited) {
                self.paths.push(path.clone());
            }
            self.imported.insert(name, path);
        }
    }

    fn visit_path(&mut self, path: &'ast syn::Path) {
        self.paths.push(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    // Every module inside a file holds tests, which may use anything.
    fn visit_item_mod(&mut self, _: &'ast syn::ItemMod) {}

    // The path in `pub(in crate::ledger)` is not an import.
    fn visit_visibility(&mut self, _: &'ast syn::Visibility) {}
}

/// Returns each name that a `use` brings in, with its full path.
fn flatten(tree: &syn::UseTree, prefix: &[String]) -> Vec<(String, ItemPath)> {
    let path_to = |name: &syn::Ident| [prefix, &[name.to_string()]].concat();
    match tree {
        syn::UseTree::Path(path) => flatten(&path.tree, &path_to(&path.ident)),
        syn::UseTree::Group(group) => {
            group.items.iter().flat_map(|tree| flatten(tree, prefix)).collect()
        }
        syn::UseTree::Name(name) if name.ident == "self" => {
            vec![(prefix[prefix.len() - 1].clone(), prefix.to_vec())]
        }
        syn::UseTree::Name(name) => vec![(name.ident.to_string(), path_to(&name.ident))],
        syn::UseTree::Rename(name) => vec![(name.rename.to_string(), path_to(&name.ident))],
        syn::UseTree::Glob(_) => vec![("*".into(), [prefix, &["*".into()]].concat())],
    }
}
