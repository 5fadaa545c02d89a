mod cloud;
mod fixtures;
mod kubernetes;
mod planner;
mod scheduler;
mod scheduling;
