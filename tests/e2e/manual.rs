//! The manual agrees with the code, and with itself. Its configurations are tested in `config`, and its commands in
//! the program's own `manual`.

mod api;
mod links;
