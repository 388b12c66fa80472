"""A small client for Alibaba Cloud Simple Log Service. The vendor's SDK needs an older protobuf than shardmill does."""
