//! Finding and running the programs of a toolchain.

use std::{
    env, io,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use wasmill_model::{Error, Result, refuse};

/// Where a project keeps tools of its own, which come before those on the PATH.
const PROJECT_FOLDERS: [&str; 2] = ["node_modules/.bin", ".venv/bin"];

pub struct Tool {
    /// The names it may have, the best first.
    pub names: &'static [&'static str],
    /// Ends the sentence "install it …".
    pub install: &'static str,
}

impl Tool {
    /// A command that runs the tool in the project's folder.
    pub fn command(&self, project: &Path) -> Result<Command> {
        let path = env::var_os("PATH").unwrap_or_default();
        let own = PROJECT_FOLDERS.iter().map(|folder| project.join(folder));
        let folders: Vec<PathBuf> = own.chain(env::split_paths(&path)).collect();
        let mut places =
            self.names.iter().flat_map(|name| folders.iter().map(move |folder| folder.join(name)));
        let Some(program) =
            places.find(|place| place.is_file()).and_then(|place| std::path::absolute(place).ok())
        else {
            return Err(self.missing(&format!("`{}`", self.names[0])));
        };
        Ok(command_in(project, &program))
    }

    pub fn missing(&self, what: &str) -> Error {
        Error::invalid(format!("{what} is not installed; install it {}", self.install))
    }
}

pub fn command_in(project: &Path, program: &Path) -> Command {
    let mut command = Command::new(program);
    command.current_dir(project).stdin(Stdio::null()).stdout(io::stderr()).stderr(Stdio::inherit());
    command
}

/// The tool's messages go to standard error. Returns its standard output, if that is piped.
pub fn run(command: &mut Command) -> Result<Vec<u8>> {
    let name =
        Path::new(command.get_program()).file_name().unwrap_or_default().to_string_lossy().into_owned();
    let output = command.output().map_err(|error| Error::invalid(format!("cannot run `{name}`: {error}")))?;
    if !output.status.success() {
        refuse!("`{name}` failed ({}); its messages are above", output.status);
    }
    Ok(output.stdout)
}
