create table customer (
  c_custkey    integer primary key,
  c_name       text not null,
  c_mktsegment text not null
);

create table orders (
  o_orderkey      bigint primary key,
  o_custkey       integer not null references customer,
  o_totalprice    numeric(15, 2) not null,
  o_orderdate     date not null,
  o_orderpriority text not null
);

create table lineitem (
  l_orderkey      bigint references orders,
  l_linenumber    integer,
  l_partkey       text not null,
  l_quantity      numeric(15, 3) not null,
  l_extendedprice numeric(15, 2) not null,
  primary key (l_orderkey, l_linenumber)
);
