//! Reads PTX, cubins and fatbins without a driver.
