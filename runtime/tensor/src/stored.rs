//! Tensors in stored formats.

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_bytes::{ByteBuf, Bytes};

use crate::{Tensor, TensorType};

impl Serialize for Tensor {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.ty(), Bytes::new(self.bytes())).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Tensor {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (ty, bytes) = <(TensorType, ByteBuf)>::deserialize(deserializer)?;
        Self::from_bytes(ty, &bytes).map_err(serde::de::Error::custom)
    }
}
