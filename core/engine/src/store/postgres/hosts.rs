//! The hosts of a URL, one by one. `tokio_postgres` times only the TCP handshake, so by itself it never gets past a
//! host that accepts and then says nothing.

use tokio_postgres::Config;
use tokio_postgres::config::{Host, LoadBalanceHosts};

use crate::system::random_number;

/// A configuration for each host, in the order in which to try them. There is at least one.
pub(super) fn one_by_one(all: &Config) -> Vec<Config> {
    let (hosts, addresses, ports) = (all.get_hosts(), all.get_hostaddrs(), all.get_ports());
    let count = hosts.len().max(addresses.len());
    let names_match = [hosts.len(), addresses.len()].iter().all(|&given| given == 0 || given == count);
    // Lists that do not match are for the library to refuse.
    if count < 2 || !names_match || (ports.len() > 1 && ports.len() != count) {
        return vec![all.clone()];
    }
    let mut each = vec![without_hosts(all); count];
    for (index, one) in each.iter_mut().enumerate() {
        match hosts.get(index) {
            Some(Host::Tcp(name)) => _ = one.host(name),
            #[cfg(unix)]
            Some(Host::Unix(folder)) => _ = one.host_path(folder),
            None => {}
        }
        if let Some(address) = addresses.get(index) {
            one.hostaddr(*address);
        }
        if let Some(port) = ports.get(index).or(ports.first()) {
            one.port(*port);
        }
    }
    if all.get_load_balance_hosts() == LoadBalanceHosts::Random {
        each.sort_by_cached_key(|_| random_number());
    }
    each
}

/// A `Config` can gain hosts, but not lose them.
fn without_hosts(all: &Config) -> Config {
    let mut rest = Config::new();
    rest.ssl_mode(all.get_ssl_mode())
        .ssl_negotiation(all.get_ssl_negotiation())
        .channel_binding(all.get_channel_binding())
        .target_session_attrs(all.get_target_session_attrs())
        .load_balance_hosts(all.get_load_balance_hosts())
        .keepalives(all.get_keepalives())
        .keepalives_idle(all.get_keepalives_idle());
    all.get_user().into_iter().for_each(|user| _ = rest.user(user));
    all.get_password().into_iter().for_each(|password| _ = rest.password(password));
    all.get_dbname().into_iter().for_each(|name| _ = rest.dbname(name));
    all.get_options().into_iter().for_each(|options| _ = rest.options(options));
    all.get_application_name().into_iter().for_each(|name| _ = rest.application_name(name));
    all.get_connect_timeout().into_iter().for_each(|span| _ = rest.connect_timeout(*span));
    all.get_tcp_user_timeout().into_iter().for_each(|span| _ = rest.tcp_user_timeout(*span));
    all.get_keepalives_interval().into_iter().for_each(|span| _ = rest.keepalives_interval(span));
    all.get_keepalives_retries().into_iter().for_each(|count| _ = rest.keepalives_retries(count));
    rest
}
