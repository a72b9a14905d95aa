//! Applies a batch of write requests in one transaction.
//!
//! A batch locks and loads the records that it needs into a unit of work, applies each input to
//! them in memory through `model`, and then writes everything that has changed.
//!
//! This module may use `tables`, `requests`, `store` and the small files beside them, and `model`.
//!
//! | File | Contents |
//! |---|---|
//! | `batch` | [`WriteBatch`], and its steps in sequence |
//! | `context` | [`WriteContext`], which every batch shares |
//! | `unit_of_work` | The records that a batch has loaded, and its changes to them |
//! | `admit` | Storing new notifications, and recognising duplicates |
//! | `intake_limits` | Each tenant's backlog limit and rate limit |
//! | `changes` | Applying inputs to stored notifications |
//! | `orders` | Loading an order's notifications, so that the model can compare them |
//! | `vendor_controls` | Locking the breakers and rate limits that the claims can change |
//! | `claim` | Claiming due notifications |
//! | `turns` | Reading one queue, with the tenants taking turns |
//! | `suppression` | Checks the suppression list, and adds to it |
//! | `start` | Starting one due notification's step |
//! | `jobs` | Turning a claimed notification into a job for a worker |

mod admit;
mod batch;
mod changes;
mod claim;
mod context;
mod intake_limits;
mod jobs;
mod orders;
mod start;
mod suppression;
mod turns;
mod unit_of_work;
mod vendor_controls;

pub(super) use self::{
    batch::{BatchResult, BreakerChange, WriteBatch},
    context::WriteContext,
};
