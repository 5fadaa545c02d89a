mod baseline;
mod cloud;
mod control;
mod fixtures;
mod kubernetes;
mod planner;
mod scheduler;
mod scheduling;
