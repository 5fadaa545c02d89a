mod cloud;
mod fixtures;
mod kubernetes;
mod scheduler;
