//! How often anybody may try to sign in.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv6Addr};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::rate::{Allowance, Rate};

const FROM_ONE_ADDRESS: Rate = Rate { burst: 30, every: Duration::from_secs(10) };
/// This also bounds how many addresses are remembered.
const FROM_ALL: Rate = Rate { burst: 600, every: Duration::from_millis(500) };

#[derive(Default)]
pub struct Attempts(Mutex<(Allowance, HashMap<IpAddr, Allowance>)>);

impl Attempts {
    /// Counts one, or tells how long until there is room for it.
    pub fn spend(&self, from: IpAddr, now: Instant) -> Result<(), Duration> {
        let (all, by_address) = &mut *self.0.lock();
        let from = subscriber(from);
        let own = by_address.get(&from).map(|own| own.wait(FROM_ONE_ADDRESS, now));
        let wait = all.wait(FROM_ALL, now).max(own.unwrap_or_default());
        if !wait.is_zero() {
            return Err(wait);
        }
        by_address.retain(|_, allowance| !allowance.is_full(now));
        by_address.entry(from).or_default().spend(FROM_ONE_ADDRESS, now);
        all.spend(FROM_ALL, now);
        Ok(())
    }
}

/// One IPv6 subscriber has all the addresses of a /64.
fn subscriber(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        address => address,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_address_cannot_use_up_the_attempts_of_others_and_many_share_a_bound() {
        let (attempts, now) = (Attempts::default(), Instant::now());
        let served = |address: fn(u16) -> IpAddr, at| {
            (0..1_000).filter(|&number| attempts.spend(address(number), at).is_ok()).count()
        };
        let one_subscriber = |number| [0x2001, 0xdb8, 0, 0, 0, 0, 0, number].into();
        assert_eq!(served(one_subscriber, now), 30);
        assert_eq!(served(|number| [0x2001, 0xdb8, 1, number, 0, 0, 0, 1].into(), now), 570);
        assert_eq!(served(one_subscriber, now + Duration::from_secs(20)), 2);
    }
}
