import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import javax.transaction.xa.XAException;
import javax.transaction.xa.XAResource;
import javax.transaction.xa.Xid;

/** The id of an XA branch, with a qualifier that is no text. */
record Branch(String global) implements Xid {
  @Override
  public int getFormatId() {
    return -77;
  }

  @Override
  public byte[] getGlobalTransactionId() {
    return global.getBytes(StandardCharsets.UTF_8);
  }

  @Override
  public byte[] getBranchQualifier() {
    return new byte[] {0, -1, ':'};
  }

  void run(XAResource resource, int startFlag, int endFlag, Cases.Work work) throws Exception {
    resource.start(this, startFlag);
    work.run();
    resource.end(this, endFlag);
  }

  void run(XAResource resource, Cases.Work work) throws Exception {
    run(resource, XAResource.TMNOFLAGS, XAResource.TMSUCCESS, work);
  }

  boolean isInDoubt(XAResource resource) throws XAException {
    return Arrays.stream(resource.recover(XAResource.TMSTARTRSCAN)).anyMatch(found -> found.getFormatId() == getFormatId()
        && Arrays.equals(found.getGlobalTransactionId(), getGlobalTransactionId())
        && Arrays.equals(found.getBranchQualifier(), getBranchQualifier()));
  }
}
